#include "tools/cugate/commands/evict.hpp"

#include "tools/cugate/common/problems.hpp"
#include "tools/cugate/live/eviction.hpp"
#include "tools/cugate/passwd/users.hpp"

namespace cugate::command {

void evict(const EvictOptions& options) {
  const live::Snapshot snapshot = live::take_snapshot();
  act_on_each(find_targets(snapshot, options.who),
              [](const auto& places) { return live::evict(places, passwd::actor()); });
}

}  // namespace cugate::command
