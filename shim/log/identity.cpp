
#include <cstdlib>

#include "shim/base/account.hpp"
#include "shim/base/file.hpp"
#include "shim/log/log.hpp"
#include "shim/log/script.hpp"

namespace cugate::log {
namespace {

// From the executable, not from argv[0], where a process that renames itself can put its arguments.
std::string program_name() {
  std::error_code error;
  const std::string name = std::filesystem::read_symlink("/proc/self/exe", error).filename();
  return error ? "unknown" : name.substr(0, name.rfind(" (deleted)"));
}

std::vector<std::string> own_arguments() {
  const std::string line = base::read_text("/proc/self/cmdline");
  std::vector<std::string> words;
  for (std::size_t end = line.find('\0'); end != line.npos; end = line.find('\0', end + 1))
    words.emplace_back(line.c_str() + end + 1);
  return words;
}

std::string user_name() {
  if (const auto account = base::local_account()) return account->name;
  const char* login = secure_getenv("USER");
  return login != nullptr && *login != '\0' ? login : std::to_string(geteuid());
}

}  // namespace

Identity Identity::of_this_process(std::string label) {
  Identity identity{.pid = getpid(), .program = program_name(), .user = user_name(), .label = std::move(label)};
  identity.script = script_of(identity.program, own_arguments());
  return identity;
}

}  // namespace cugate::log
