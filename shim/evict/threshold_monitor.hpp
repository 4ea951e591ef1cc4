// Leads a round of eviction once the GPU's use has passed the threshold: it asks the members in turn until the use is
// down to the target. Whichever member notices first leads, under a lease on the board. One thread at a time calls it.
#pragma once

#include "shim/board/eviction.hpp"
#include "shim/ledger/usage_probe.hpp"

namespace cugate::evict {

class ThresholdMonitor {
 public:
  ThresholdMonitor(ledger::OwnGpu& gpu, ledger::UsageProbe& probe) : gpu_(gpu), probe_(probe) {}

  // Starts a round if one is due, or goes on with this process's own.
  void step(Usage gpu);
  bool leading() const { return round_.has_value(); }

 private:
  struct Round {
    const board::OwnSlot* own_slot;
    Time began, lease;
    Usage gpu;
    board::EvictionRequest request;
  };

  void end(bool reached, Time now);

  ledger::OwnGpu& gpu_;
  ledger::UsageProbe& probe_;
  std::optional<Round> round_;
};

}  // namespace cugate::evict
