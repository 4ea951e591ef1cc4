
#include <cstdlib>

#include "shim/base/account.hpp"
#include "shim/base/script.hpp"
#include "shim/log/log.hpp"

namespace cugate::log {
namespace {

std::string user_name() {
  if (const auto account = base::local_account()) return account->name;
  const char* login = secure_getenv("USER");
  return login != nullptr && *login != '\0' ? login : std::to_string(geteuid());
}

}  // namespace

Identity Identity::of_this_process(std::string label) {
  const std::string program = base::executable_of("self");
  const std::vector<std::string> words = base::arguments_of("self");
  return {getpid(), program.empty() ? "unknown" : program, base::script_of(program, std::span(words).subspan(1)),
          user_name(), std::move(label)};
}

}  // namespace cugate::log
