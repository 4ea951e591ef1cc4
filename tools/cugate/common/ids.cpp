#include "tools/cugate/common/ids.hpp"

#include <grp.h>
#include <pwd.h>

#include "config/users.hpp"

namespace cugate::command {

std::optional<std::uint32_t> look_up_id(const std::string& match) {
  if (match.starts_with('@')) {
    const group* entry = getgrnam(match.c_str() + 1);
    return entry != nullptr ? std::optional(entry->gr_gid) : std::nullopt;
  }
  const auto* entry = getpwnam(match.c_str());
  return entry != nullptr ? std::optional(entry->pw_uid) : std::nullopt;
}

void pass_ids(config::Sources& sources) {
  const std::vector<config::UserRule> rules = config::read_system_layer(sources).users;
  if (rules.empty()) return;
  const config::LocalAccounts local(sources);
  std::string ids;
  for (const config::UserRule& rule : rules) {
    if (rule.match == "*" || local.id_of(rule.match)) continue;
    if (const auto id = look_up_id(rule.match)) ids += rule.match + '=' + std::to_string(*id) + ';';
  }
  // An outer run's answer stays where this one has none: inside a container, NSS may know nobody.
  if (!ids.empty()) sources.environment[config::ids_variable] = ids;
}

}  // namespace cugate::command
