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

// Prints the line that `act` returns for each. One that is stopped or has ended does not spare the others.
inline void act_on_each(const auto& targets, const auto& act) {
  std::vector<std::string> problems;
  for (const auto& target : targets) {
    std::string said;
    try {
      said = act(target);
    } catch (const std::runtime_error& error) {
      problems.emplace_back(error.what());
    }
    if (!said.empty()) text::print(text::Line(said));
  }
  text::flush();
  fail_if_any(problems);
}

}  // namespace cugate::command
