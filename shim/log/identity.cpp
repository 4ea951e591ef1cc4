#include <unistd.h>

#include <cstdlib>
#include <vector>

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
  std::vector<std::string> words(1);
  for (const char c : base::read_text("/proc/self/cmdline")) {
    if (c == 0) {
      words.emplace_back();
    } else {
      words.back() += c;
    }
  }
  words.erase(words.begin());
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
