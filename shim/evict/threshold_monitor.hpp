// ThresholdMonitor of eviction once use has passed the threshold. Whichever member notices first leads one. Not
// thread-safe.
#pragma once

#include "shim/board/eviction.hpp"
#include "shim/ledger/usage_probe.hpp"

namespace cugate::evict {

class ThresholdMonitor {
 public:
  ThresholdMonitor(const ledger::Site& site, ledger::UsageProbe& probe) : site_(site), probe_(probe) {}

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

  void begin(Usage gpu, Time now);
  void end(bool reached, Time now);

  const ledger::Site& site_;
  ledger::UsageProbe& probe_;
  std::optional<Round> round_;
};

}  // namespace cugate::evict
