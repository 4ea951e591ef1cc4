#include "tools/cugate/commands/evict.hpp"

#include "tools/cugate/live/eviction.hpp"
#include "tools/cugate/text/output.hpp"

namespace cugate::command {

void evict(const EvictOptions& options) {
  const live::Snapshot snapshot = live::take_snapshot();
  text::print(text::Line(live::evict(find_process(snapshot, options.who))));
}

}  // namespace cugate::command
