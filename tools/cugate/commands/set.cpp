#include "tools/cugate/commands/set.hpp"

#include "tools/cugate/live/change.hpp"
#include "tools/cugate/text/output.hpp"

namespace cugate::command {

void set(const SetOptions& options) {
  std::vector<live::Change> changes;
  changes.reserve(options.assignments.size());
  for (const std::string& assignment : options.assignments) changes.push_back(live::parse_change(assignment));
  const live::Snapshot snapshot = live::take_snapshot();
  text::print(text::Line(live::apply(changes, find_process(snapshot, options.who))));
}

}  // namespace cugate::command
