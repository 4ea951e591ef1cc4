// What each user has of one GPU, as a table above its processes.
#pragma once

#include "tools/cugate/text/line.hpp"
#include "tools/cugate/top/history.hpp"

namespace cugate::top {

// The titles, the users that receive most, and one row for the rest. With `only`, that user's row alone. Otherwise
// nothing on a GPU that has one user.
std::vector<text::Line> user_totals(const live::Gpu& gpu, const History& history, const std::string& only, int width);

// In the order of names, the user after `current` who has a process. Empty, for all users, after the last.
std::string next_user(const live::Snapshot& snapshot, const std::string& current);

}  // namespace cugate::top
