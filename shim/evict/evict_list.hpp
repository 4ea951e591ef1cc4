// Runs a process's `evict` list on one GPU, and measures what each evictor frees. One run at a time.
#pragma once

#include <bitset>

#include "shim/admission/memory_queue.hpp"
#include "shim/evict/spiller.hpp"

namespace cugate::evict {

// A bit for each config::Evictor.
using EvictorSet = std::bitset<8>;
inline EvictorSet only(config::Evictor evictor) { return {1U << static_cast<unsigned>(evictor)}; }

// Lets evictions that are under way end, for a second at most. Call it between Captures::beginning() and the driver.
void await_evictions();
// Counts as such an eviction. Look for open captures after taking it.
ledger::Counted delay_captures();

class EvictList {
 public:
  struct Order {
    std::string_view reason;
    Size wanted = 0;
    bool everything = false;  // go on once `wanted` is freed
    EvictorSet allowed;
    bool urgent = false;  // somebody waits, so a busy process is brought to a quiescence for its caches
  };
  struct Result {
    Size freed = 0;
    EvictorSet freed_by;
  };

  EvictList(const ledger::Site& site, ledger::Ledger& ledger, ledger::Pools& pools, ledger::UsageProbe& probe,
            const admission::MemoryQueue& queue)
      : site_(site), ledger_(ledger), pools_(pools), probe_(probe), queue_(queue), warnings_(site.log) {}

  // Before any thread uses the list.
  void add(Spiller& spiller) { spiller_ = &spiller; }
  bool spills() const { return spiller_ != nullptr; }
  // How long the process has left the GPU alone.
  Duration idle_for() const;

  // The listed evictors that have something to work on. Any thread.
  EvictorSet usable(const config::ProcessSettings& settings) const;
  Result run(const Order& order, const config::ProcessSettings& settings);
  // At exit: no evictor starts again.
  void close() { closed_ = true; }

 private:
  Size run_one(config::Evictor evictor, const Order& order, Size wanted, const config::ProcessSettings& settings);
  bool dispatch(config::Evictor evictor, const Eviction& eviction, bool urgent,
                const config::ProcessSettings& settings);
  bool empty_caches(const Eviction& eviction, bool urgent);

  const ledger::Site& site_;
  ledger::Ledger& ledger_;
  ledger::Pools& pools_;
  ledger::UsageProbe& probe_;
  const admission::MemoryQueue& queue_;
  Spiller* spiller_ = nullptr;
  Warnings warnings_;
  std::atomic<bool> pools_busy_{false}, frameworks_busy_{false}, freeing_postponed_{false}, closed_{false};
};

}  // namespace cugate::evict
