// The `pools` evictor: gives back what the driver's pools, and cugate's own arenas, hold and have not lent.
// evictor.hpp says which threads call it.
#pragma once

#include "shim/evict/evictor.hpp"
#include "shim/evict/runner.hpp"
#include "shim/ledger/caches.hpp"

namespace cugate::evict {

class PoolEvictor final : public Evictor {
 public:
  PoolEvictor(contexts::Contexts& contexts, ledger::Pools& pools, ledger::Caches& caches, gate::Gate& gate,
              LaunchHold& launch_hold, Runner& runner)
      : contexts_(contexts), pools_(pools), caches_(caches), gate_(gate), launch_hold_(launch_hold), runner_(runner) {}

  bool has_work(const config::ProcessSettings&) const override { return pools_.any(); }
  bool evict(const Eviction& eviction) override {
    return runner_.run("the pools evictor", eviction, [this] { return trim(); });
  }

 private:
  bool trim() {
    const contexts::Contexts::Pin pin = contexts_.try_pin();
    if (!pin) return false;
    caches_.trim();
    // The driver may keep what was freed since the last synchronisation, which must not wait for a kernel.
    if (!pools_.any_spare() || gate_.trackers().any_unfinished()) return true;
    Quiescence quiescence(launch_hold_, 100ms, [] { return true; });
    if (quiescence.holds() && caches_.can_release()) {
      driver::cuda().cuCtxSynchronize();
      caches_.trim();
    }
    return true;
  }

  contexts::Contexts& contexts_;
  ledger::Pools& pools_;
  ledger::Caches& caches_;
  gate::Gate& gate_;
  LaunchHold& launch_hold_;
  Runner& runner_;
};

}  // namespace cugate::evict
