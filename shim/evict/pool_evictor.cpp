#include "shim/evict/pool_evictor.hpp"

namespace cugate::evict {

bool PoolEvictor::evict(const Eviction& eviction) {
  return runner_.run_unless_busy("the pools evictor", eviction.limit, busy_, [this] { return trim(); });
}

bool PoolEvictor::trim() {
  const contexts::Contexts::Pin pin = contexts_.try_pin();
  if (!pin) return false;
  caches_.trim();
  // The driver may keep what was freed since the last synchronisation, which must not wait for a kernel.
  if (!pools_.any_spare() || gate_.trackers().any_unfinished()) return true;
  Quiescence quiescence(launch_hold_, std::chrono::milliseconds(100), [] { return true; });
  if (quiescence.holds() && caches_.can_release()) {
    driver::cuda().cuCtxSynchronize();
    caches_.trim();
  }
  return true;
}

}  // namespace cugate::evict
