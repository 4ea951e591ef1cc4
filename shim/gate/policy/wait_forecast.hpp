// Foresees when a host-bound loop will next wait for the GPU. Pure.
//
// While such a loop only launches, a lower priority beside it costs it nothing. Each wait costs it that one's slice and
// a switch, and a generated token ends in several. So the lower priority is paused from a little before them.
//
// A wait shows as a long gap before a launch. It is remembered by that launch's key, since a pause makes the gap go.
// The way to the next wait is counted in launches, because a host's speed wanders by more than the lead within a token.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>

#include "shim/gate/policy/pause_reasons.hpp"

namespace cugate::gate {

class WaitForecast {
 public:
  // The time that the lower priority needs to reach a pause point.
  static constexpr Duration lead = std::chrono::milliseconds(2);

  // Takes each launch, and returns whether a wait is near. `after_gap`: the host took long to make it.
  bool add(std::uint64_t key, bool after_gap, Time now) {
    Site& site = sites_[key >> 58];
    if (site.key == key) {
      site.evidence = std::clamp(site.evidence + (after_gap ? 1 : near_ ? 0 : -1), 0, most_evidence);
    } else if (after_gap && --site.evidence < 0) {
      site = {.key = key};
    }
    pace_ += (std::min(now - std::exchange(last_launch_, now), Stepwise::shortest_step) - pace_) / 64;
    ++launches_;
    const bool waited = site.key == key && site.evidence >= enough_evidence;
    if (waited) {
      sites_[last_site_].run = std::exchange(launches_, 0);
      last_site_ = key >> 58;
    }
    const GpuTime left = (sites_[last_site_].run - launches_) * pace_;
    const bool far = left > lead && (waited || !near_);
    // A loop with no long run between its waits would leave the lower priority nothing.
    if (far) last_long_run_ = now;
    near_ = !far && left > -lead && now - last_long_run_ < 4 * lead;
    return near_;
  }

 private:
  static constexpr int enough_evidence = 2, most_evidence = 4;

  // A place in the loop that follows a wait.
  struct Site {
    std::uint64_t key = 0;
    int evidence = 0;
    std::int64_t run = 0;  // launches from here to the next
  };

  std::array<Site, 64> sites_{};
  std::size_t last_site_ = 0;
  std::int64_t launches_ = 0;  // since that site
  GpuTime pace_{};             // a moving mean of the time between launches
  Time last_launch_{}, last_long_run_{};
  bool near_ = false;
};

}  // namespace cugate::gate
