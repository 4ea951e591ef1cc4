// Decides when this process evicts on one GPU, and which evictors may run: for a neighbour's request, for a threshold
// round that it missed, or for `idle_evict`. One eviction runs at a time, as a job on a thread of its own.
#pragma once

#include "shim/board/eviction.hpp"
#include "shim/evict/evict_list.hpp"

namespace cugate::evict {

class Scheduler {
 public:
  Scheduler(ledger::OwnGpu& gpu, gate::Gate& gate, ProgramActivity& activity, ledger::Ledger& ledger, EvictList& list)
      : gpu_(gpu), gate_(gate), activity_(activity), ledger_(ledger), list_(list) {}

  // Starts the next eviction that is due, unless one is running. One thread at a time. Never blocks.
  void step(const SharedSettings& settings, std::optional<Usage> gpu);
  // Any thread.
  bool running() const { return running_.load(); }

 private:
  using Order = EvictList::Order;
  using Done = std::function<void(const EvictList::Result&)>;

  bool answer(const board::PendingRequests& requests, const SharedSettings& settings, EvictorSet usable);
  EvictorSet if_idle_for(Duration time, EvictorSet evictors) const;
  EvictorSet allowed_by_threshold(EvictorSet usable) const;
  void note_threshold_eviction(const Order& order, const EvictList::Result& result);
  void catch_up(const SharedSettings& settings, EvictorSet usable, Usage gpu);
  void evict_if_idle(const SharedSettings& settings, EvictorSet usable);
  void start(const Order& order, const SharedSettings& settings, const Done& done);

  ledger::OwnGpu& gpu_;
  gate::Gate& gate_;
  ProgramActivity& activity_;
  ledger::Ledger& ledger_;
  EvictList& list_;
  // While this is set, the members below belong to the eviction's thread.
  std::atomic<bool> running_{false};
  // What the last round could not run, since the process was busy, alone or not there yet.
  EvictorSet owed_ = ~EvictorSet();
  // A cache that fills again is in use, so the threshold leaves it alone for longer each time.
  Duration rest_{};
  Time rest_until_{};
  // At the last idle eviction.
  std::optional<std::uint64_t> idle_launches_;
  Size idle_allocated_ = 0;
};

}  // namespace cugate::evict
