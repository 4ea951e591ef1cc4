// Who may run: a pure function of the slots and the clock.
//
// The processes of one group and priority are one *party*; any other process is a party by itself.
//
// 1. Under `preempt`, only the highest priority that wants the GPU runs, and it starts at once. Otherwise a higher
//    priority is only first in line.
// 2. Parties take turns at the permits, the least served first, where service is time over weight. A turn lasts a
//    quantum, unless nobody waits. The next one starts when the last one's queued work has come to rest.
//    Automatic permits mean one permit, which only parties that saturate the GPU need, and at most a quantum's wait
//    for that rest: the driver's time-slicing is the better tool for everything else.
// 3. `max_share` is a bucket of credit that fills at that rate and drains while the process runs.
// 4. Who has waited `max_wait` runs for a quantum beside the holders: one at a time, oldest first, and for at most a
//    tenth of a higher priority's time.
// 5. A job that holds a permit on another GPU runs beside its equals here.
#pragma once

#include "shim/board/decision.hpp"

namespace cugate::gate {

using board::Decision;
using board::Duration;
using board::Saturates;
using board::Status;
using board::Time;

inline constexpr std::uint32_t whole_share = 1000;

struct Rules {
  std::uint32_t permits = 0;  // 0: automatic
  bool preempt = true;
  Duration quantum{};
  Duration max_wait{};
};

// One slot. Trivial, so that a snapshot costs only the slots in use.
struct Member {
  bool present;
  bool wants;
  Saturates saturates;
  bool holds_elsewhere;
  bool aside;
  bool standing;  // a stream of its stands at a turn point
  std::uint16_t generation;
  std::int32_t priority;
  std::uint32_t weight;     // thousandths, at least 1
  std::uint32_t max_share;  // thousandths, 1 to whole_share
  std::uint64_t group;
  Time heartbeat;
  Time stopped_turn;
  Time last_active;
};

struct Snapshot {
  Rules rules;
  std::size_t count;
  std::array<Member, board::slot_count> members;
};

// Moves `decision` on to `now`. Allocates nothing.
void decide(const Snapshot& snapshot, Time now, Decision& decision) noexcept;

// How a process could lose its permit, and so which pause points it needs.
struct Exposure {
  bool preemptible = false;  // a higher priority is attached
  bool pressed = false;      // and has used the GPU in the last second
  bool takes_turns = false;
  bool hurried = false;  // one that presses has short turns, to which a wait for the next point adds much

  static constexpr unsigned width = 4;
  bool any() const { return preemptible || takes_turns; }
  unsigned bits() const {
    return (preemptible ? 1 : 0) | (pressed ? 2 : 0) | (takes_turns ? 4 : 0) | (hurried ? 8 : 0);
  }
  static Exposure from_bits(std::uint64_t bits) {
    return {(bits & 1) != 0, (bits & 2) != 0, (bits & 4) != 0, (bits & 8) != 0};
  }
  // Equal where pause points go in the same places.
  unsigned spacing() const { return bits() & ~2U; }
};

Exposure exposure(const Snapshot& snapshot, std::size_t slot, Time now) noexcept;

}  // namespace cugate::gate
