// What `cugate setup` would change on this machine. Planning only looks, so whatever is wrong is refused before the
// first change. A step is planned only if the machine lacks its result, so a second run has nothing to do, and a run
// that failed halfway can be repeated. The functions throw config::Error for a wrong request.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "shim/board/directory.hpp"

namespace cugate::setup {

inline constexpr std::string_view default_group = "cugate";
inline constexpr std::string_view board_directory = board::machine_directory;
inline constexpr std::string_view log_directory = "/var/log/cugate";

struct Step {
  std::string summary;
  std::string text;  // the lines that it writes, if any
  std::function<void()> apply;
};

struct Plan {
  std::vector<Step> steps;
  std::vector<std::string> afterwards;  // what is left for people to do
};

// The group, and its new members. Without `users`, a group that is created takes in every local person.
void plan_group(Plan& plan, const std::string& group, const std::vector<std::string>& users);

// The group that an earlier run chose, or else "cugate".
std::string group_in_use();
// The directories of the boards and the logs, and the system's config, which names the latter.
void plan_sharing(Plan& plan, const std::string& group);

void plan_logins(Plan& plan, const std::filesystem::path& library);
// Moves the services of earlier runs to the group.
void plan_earlier_services(Plan& plan, const std::string& group);
void plan_service(Plan& plan, const std::string& service, const std::string& group,
                  const std::filesystem::path& library);

// Returns whether the file needs writing.
bool plan_file(Plan& plan, const std::filesystem::path& file, const std::string& text);

}  // namespace cugate::setup
