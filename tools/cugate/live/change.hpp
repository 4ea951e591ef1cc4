// Changes the settings of a running process.
#pragma once

#include <functional>

#include "tools/cugate/live/who.hpp"

namespace cugate::live {

struct Change {
  std::string key;
  std::string value;  // for people
  board::Shared<std::int64_t> board::Overrides::*field;
  std::function<std::int64_t(const Gpu&)> word;
};

// KEY=VALUE as in a config file. "default" undoes an earlier change, and "none" lifts a min_share or a memory_limit.
// Throws config::Error.
Change parse_change(std::string_view assignment);

// Throws config::Error if they would put the process's min_share above its max_share.
void check(const std::vector<Change>& changes, const std::vector<Place>& places);

// Checks them, waits until the process has put them in force, and returns a line that says so. Throws
// std::runtime_error.
std::string apply(const std::vector<Change>& changes, const std::vector<Place>& places);

}  // namespace cugate::live
