// Doctor's checks of the files and directories. None of them creates anything.
#pragma once

#include "config/load.hpp"
#include "tools/cugate/doctor/findings.hpp"
#include "tools/cugate/live/snapshot.hpp"

namespace cugate::doctor {

// Returns the built-in settings if the config is wrong.
config::Settings check_config(Findings& findings, const config::Sources& sources);

void check_log(Findings& findings, const config::LogSettings& log);

// Returns a directory to try a board in: on the boards' own file system, if that can be written.
std::filesystem::path check_board_directory(Findings& findings);

// That nothing keeps this user's programs apart from others on their GPUs.
void check_other_boards(Findings& findings, const live::Snapshot& snapshot);

}  // namespace cugate::doctor
