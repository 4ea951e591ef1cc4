// For a subcommand that shows what it can, and only then fails over the rest.
#pragma once

#include <vector>

#include "tools/cugate/common/failure.hpp"
#include "tools/cugate/text/output.hpp"

namespace cugate::command {

// One line on stderr for each, and status 1.
inline void fail_if_any(const std::vector<std::string>& problems) {
  if (problems.empty()) return;
  for (std::size_t i = 0; i + 1 < problems.size(); ++i) text::say(problems[i]);
  throw Failure(1, problems.back());
}

}  // namespace cugate::command
