#include "tools/cugate/commands/set.hpp"

#include "tools/cugate/common/problems.hpp"
#include "tools/cugate/live/change.hpp"

namespace cugate::command {

void set(const SetOptions& options) {
  std::vector<live::Change> changes;
  changes.reserve(options.assignments.size());
  for (const std::string& assignment : options.assignments) changes.push_back(live::parse_change(assignment));
  const live::Snapshot snapshot = live::take_snapshot();
  const auto targets = find_targets(snapshot, options.who);
  for (const auto& places : targets) check(changes, places);
  act_on_each(targets, [&](const auto& places) { return live::apply(changes, places); });
}

}  // namespace cugate::command
