// Rounds of eviction once use has passed the threshold. Whichever member notices first leads one. Not thread-safe.
#pragma once

#include "shim/memory/canvass.hpp"
#include "shim/memory/gauge.hpp"

namespace cugate::memory {

class Rounds {
 public:
  Rounds(const Site& site, Gauge& gauge) : site_(site), gauge_(gauge) {}

  // Starts a round if one is due, or goes on with this process's own.
  void step(Usage gpu);
  bool leading() const { return round_.has_value(); }

 private:
  struct Round {
    const board::OwnSlot* own_slot;
    Time began, lease;
    Usage gpu;
    Canvass canvass;
  };

  void begin(Usage gpu, Time now);
  void end(bool reached, Time now);

  const Site& site_;
  Gauge& gauge_;
  std::optional<Round> round_;
};

}  // namespace cugate::memory
