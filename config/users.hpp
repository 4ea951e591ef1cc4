// The site's [[user]] rules: which one applies to a process, and what its ceilings do to the process's settings.
//
// Rules are compared by id. The library never calls NSS, so it finds a name's id in the local files, or else in
// CUGATE_RUN_IDS, where `cugate run` and `cugate env` put what NSS told them. A rule whose name is in neither is
// skipped, and the process's owner is told.
#pragma once

#include "config/layer.hpp"

namespace cugate::config {

// Holds "NAME=ID;" for users and "@NAME=ID;" for groups.
inline constexpr const char* ids_variable = "CUGATE_RUN_IDS";

// The users and groups in the local files.
class LocalAccounts {
 public:
  explicit LocalAccounts(const Sources& sources);

  // For a rule's `match`, which may be a number already.
  std::optional<std::uint32_t> id_of(const std::string& match) const;
  // A session that began before the user was added does not have the group.
  bool is_listed_in(std::uint32_t group) const { return std::count(listed_in_.begin(), listed_in_.end(), group) != 0; }

 private:
  std::map<std::string, std::uint32_t> ids_;  // a group's name has its "@"
  std::vector<std::uint32_t> listed_in_;
};

// Sets Settings::user from the first rule that matches.
void choose_user_rule(Settings& settings, const std::vector<UserRule>& rules, const Sources& sources);

// Lowers the priority and the min_share to what Settings::user allows, with a note for each.
void apply_ceilings(Settings& settings);

}  // namespace cugate::config
