// The policy on a clock of its own, with processes whose work stops the moment that it is told to.
#pragma once

#include <memory>

#include "shim/gate/policy/policy.hpp"

namespace cugate::gate {

using namespace std::chrono_literals;

struct Machine {
  explicit Machine(std::uint32_t permits = 1) { snapshot.rules = {permits, true, 20ms, 2s}; }

  Member& add(int priority = 0, std::uint32_t weight = 1000) {
    Member& member = snapshot.members[snapshot.count++];
    member = {.present = true,
              .wants = true,
              .saturates = Saturates::yes,
              .generation = 1,
              .priority = priority,
              .weight = weight};
    member.max_share = member.user_weight = member.user_min_share = member.user_max_share = whole_share;
    member.heartbeat = Time::max();
    return member;
  }

  void decide() { gate::decide(snapshot, now, decision); }
  Status status(std::size_t slot) const { return decision.turns[slot].status; }
  double share(std::size_t slot) const {
    return decision.turns[slot].running_us / static_cast<double>((now - start).count());
  }

  // Decides only when the last decision asked for it, as the watcher does. Returns how often that was.
  int run(Duration length) {
    int reviews = 0;
    for (const Time end = now + length; now < end; now = std::min(end, decision.summary.review_at), ++reviews) {
      decide();
      for (std::size_t i = 0; i < snapshot.count; ++i) {
        if (stops && status(i) == Status::yielding) snapshot.members[i].stopped_turn = decision.turns[i].since;
      }
      decide();
    }
    decide();
    return reviews;
  }

  static constexpr Time start = 1h;
  Snapshot snapshot{};
  Decision decision{};
  Time now = start;
  bool stops = true;
};

}  // namespace cugate::gate
