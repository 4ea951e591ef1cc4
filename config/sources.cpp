#include <pwd.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "config/load.hpp"
#include "config/text.hpp"
#include "shim/base/account.hpp"
#include "shim/base/file.hpp"
#include "shim/base/file_thread.hpp"
#include "shim/base/script.hpp"

namespace cugate::config {
namespace {

constexpr std::string_view prefix = "CUGATE_";
// Holds "--flag=value;" for each variable that `cugate run` set from a flag.
constexpr const char* flags_variable = "CUGATE_RUN_FLAGS";
constexpr std::size_t most_ancestors = 32;

// 0 at the top of the tree.
int parent_of(const std::string& process) {
  constexpr std::string_view field = "\nPPid:\t";
  const std::string status = base::read_text("/proc/" + process + "/status");
  const std::size_t start = status.find(field);
  int parent = 0;
  if (start != std::string::npos) std::from_chars(&status[start + field.size()], status.data() + status.size(), parent);
  return parent;
}

std::vector<Program> self_and_ancestors() {
  std::vector<Program> programs;
  for (std::string process = "self"; process != "0" && programs.size() <= most_ancestors;
       process = std::to_string(parent_of(process))) {
    programs.push_back(Program::of(base::executable_of(process), base::arguments_of(process)));
  }
  return programs;
}

std::vector<std::uint32_t> own_groups() {
  std::vector<std::uint32_t> groups(std::max(getgroups(0, nullptr), 0));
  groups.resize(
      std::clamp<int>(getgroups(static_cast<int>(groups.size()), groups.data()), 0, static_cast<int>(groups.size())));
  groups.push_back(getegid());
  return groups;
}

std::filesystem::path home_of_account() {
  // A set-group-ID program, for one, runs as its caller, whose files are no more to be trusted than the environment.
  if (base::is_privileged() && geteuid() == getuid()) return {};
  if (const auto account = base::local_account()) return account->home;
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 4096> buffer{};
  getpwuid_r(geteuid(), &entry, buffer.data(), buffer.size(), &found);
  return found != nullptr ? found->pw_dir : "";
}

}  // namespace

Program Program::of(const std::string& executable, const std::vector<std::string>& words) {
  std::string line;
  for (const std::string& word : words) line.append(word) += ' ';
  const std::string script = words.empty() ? "" : base::script_of(executable, std::span(words).subspan(1));
  return {script.empty() ? executable : script, std::string(trimmed(line))};
}

Sources Sources::of_this_process() {
  Sources sources;
  // A config can name commands, so a set-user-ID program must not take one from its caller.
  const bool trusted = !base::is_privileged();
  for (char** entry = environ; trusted && entry != nullptr && *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const std::size_t equals = text.find('=');
    if (equals != std::string_view::npos) sources.environment.emplace(text.substr(0, equals), text.substr(equals + 1));
  }
  base::on_file_thread([&] { sources.programs = self_and_ancestors(); });
  sources.user = geteuid();
  sources.groups = own_groups();
  std::error_code removed;
  sources.working_directory = std::filesystem::current_path(removed);
  if (sources.variable("HOME").empty()) sources.account_home = home_of_account();
  utsname system{};
  uname(&system);
  sources.host = system.nodename;
  return sources;
}

std::string Sources::variable(const std::string& name) const {
  const auto found = environment.find(name);
  return found == environment.end() ? "" : std::string(trimmed(found->second));
}

void Sources::set_flag(std::string_view flag, const std::string& value) {
  std::string name(prefix);
  for (const char c : flag.substr(2)) name += c == '-' ? '_' : static_cast<char>(c - 'a' + 'A');
  environment[name] = value;
  if (origin_of(name).kind != Origin::Kind::flag)
    environment[flags_variable] += std::string(flag) + '=' + variable(name) + ';';
}

Origin Sources::origin_of(const std::string& name) const {
  std::string flag = "--" + folded(name.substr(prefix.size()));
  std::replace(flag.begin(), flag.end(), '_', '-');
  if (variable(flags_variable).find(flag + '=' + variable(name) + ';') == std::string::npos) {
    return {Origin::Kind::environment, name};
  }
  return {Origin::Kind::flag, flag};
}

}  // namespace cugate::config
