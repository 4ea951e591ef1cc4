#include "shim/base/account.hpp"

#include <sys/auxv.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "shim/base/file.hpp"

namespace cugate::base {
namespace {

std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view part = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(part.size() + 1, text.size()));
  return part;
}

}  // namespace

bool is_privileged() { return getauxval(AT_SECURE) != 0; }

std::optional<Account> local_account() {
  const std::string accounts = read_text("/etc/passwd"), user = std::to_string(geteuid());
  for (std::string_view rest = accounts; !rest.empty();) {
    std::string_view line = take_until(rest, '\n');
    std::array<std::string_view, 6> fields;  // name, password, user, group, full name, home
    for (std::string_view& field : fields) field = take_until(line, ':');
    if (fields[2] == user && !fields[0].starts_with('#'))
      return Account{std::string(fields[0]), std::string(fields[5])};
  }
  return std::nullopt;
}

}  // namespace cugate::base
