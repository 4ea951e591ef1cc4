#include "shim/evict/command.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <spawn.h>
#include <sys/wait.h>

#include <csignal>
#include <system_error>

#include "shim/base/account.hpp"
#include "shim/base/file_thread.hpp"
#include "shim/base/script.hpp"

namespace cugate::evict {
namespace {

constexpr std::string_view prefix = "CUGATE_EVICT_";
// A privileged program's environment is its caller's, who must not choose what runs with those privileges.
constexpr const char* system_directories[] = {"/usr/local/bin", "/usr/bin", "/bin"};

std::string in_system_directories(const std::string& program) {
  if (program.find('/') != std::string::npos) return program;
  std::string path;
  for (const char* directory : system_directories) {
    if (path = std::string(directory).append("/").append(program); access(path.c_str(), F_OK) == 0) break;
  }
  return path;
}

std::vector<std::string> environment_for(const driver::Device& device, const Eviction& eviction) {
  std::vector<std::string> variables;
  const bool trusted = !base::is_privileged();
  for (char** entry = environ; trusted && entry != nullptr && *entry != nullptr; ++entry) {
    if (!std::string_view(*entry).starts_with(prefix)) variables.emplace_back(*entry);
  }
  const auto add = [&](const char* name, auto value) {
    variables.push_back(fmt::format("{}{}={}", prefix, name, value));
  };
  add("PID", getpid());
  add("GPU", device.uuid);
  add("DEVICE", device.ordinal);
  add("REASON", eviction.reason);
  add("USED", eviction.gpu.used);
  add("CAPACITY", eviction.gpu.capacity);
  add("WANTED", eviction.wanted);
  return variables;
}

std::vector<char*> pointers_to(std::vector<std::string>& words) {
  std::vector<char*> pointers(words.size() + 1);
  std::transform(words.begin(), words.end(), pointers.begin(), [](std::string& word) { return word.data(); });
  return pointers;
}

// In a process group of its own. Of this thread's descriptors it replaces 0 and 1, and inherits the rest. Returns an
// errno.
int spawn_here(pid_t& pid, char* const* arguments, char* const* variables) {
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
  if (!base::has_stderr()) posix_spawn_file_actions_addopen(&files, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
  const int error = posix_spawnp(&pid, arguments[0], &files, &attributes, arguments, variables);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  return error;
}

// From a thread that has only the program's standard streams, since posix_spawn can close the rest only from
// glibc 2.34.
int spawn(pid_t& pid, std::vector<std::string> command, std::vector<std::string> environment) {
  if (base::is_privileged()) command.at(0) = in_system_directories(command.at(0));
  const std::vector<char*> arguments = pointers_to(command), variables = pointers_to(environment);
  int error = 0;
  const auto start = [&] { error = spawn_here(pid, arguments.data(), variables.data()); };
  const int refusal = base::try_on_file_thread(start, STDERR_FILENO + 1);
  return refusal != 0 ? refusal : error;
}

}  // namespace

// Nothing if it is still running. A child that the program has reaped, or leaves behind at exit, counts as a success.
std::optional<int> CommandEvictor::wait_for_exit(pid_t pid, Duration limit) {
  int status = 0;
  bool ended = false;
  const auto has_ended = [&] { return ended = ended || waitpid(pid, &status, WNOHANG) != 0; };
  return runner_.wait(limit, has_ended) ? std::optional(status) : std::nullopt;
}

bool CommandEvictor::evict(const Eviction& eviction) {
  const std::vector<std::string>& command = eviction.settings.evict_command;
  const std::string name = "evict_command " + base::program_of(command);
  pid_t pid = 0;
  if (const int error = spawn(pid, command, environment_for(gpu_.device, eviction))) {
    gpu_.warn_once(name + " could not start: " + std::generic_category().message(error));
    return false;
  }
  const std::optional<int> status = wait_for_exit(pid, eviction.limit);
  if (!status) {
    kill(-pid, SIGKILL);
    wait_for_exit(pid, 1s);
    gpu_.warn_once(name + overran(eviction.limit) + ", and was killed");
  } else if (WIFSIGNALED(*status)) {
    gpu_.warn_once(name + " was ended by signal " + std::to_string(WTERMSIG(*status)));
  } else if (WEXITSTATUS(*status) != 0) {
    gpu_.warn_once(name + " failed with exit status " + std::to_string(WEXITSTATUS(*status)));
  }
  return true;
}

}  // namespace cugate::evict
