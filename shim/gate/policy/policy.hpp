// Who may run: a pure function of the slots and the clock.
//
// The processes of one group and priority are one *unit*; any other process is a unit by itself.
//
// 1. Under `preempt`, only the highest priority that wants the GPU runs, and it starts at once. Otherwise a higher
//    priority is only first in line, and one that would fill the GPU ends a lower one's turn.
// 2. Units take turns at the permits, the least served first, where service is time over weight. A turn lasts a
//    quantum, unless nobody waits. The next one starts when the last one's queued work has come to rest.
//    Automatic permits mean one permit, which only units that saturate the GPU need, and at most a quantum's wait
//    for that rest: the driver's time-slicing is the better tool for everything else.
// 3. `max_share` is a bucket of credit that fills at that rate and drains while the process runs. A group has one
//    bucket, which drains while any of its processes runs.
// 4. Who has waited `max_wait` runs for a quantum beside the holders: one at a time, oldest first, and for at most a
//    tenth of a higher priority's time.
// 5. A job that holds a permit on another GPU runs beside its equals here.
// 6. A pause needs a reason. A process none of whose kernels can run holds nobody back. One that leaves the GPU idle
//    between many small kernels lets lower priorities run beside it, if they have a short time slice that is seen to
//    work, except just before it waits for the GPU.
// 7. A process to which `min_share` owes a turn ranks above every priority.
// 8. A kernel that a short slice has interrupted takes the GPU back in every gap, at two switches each time. So a
//    process that waits for the GPU many times in a turn first lets a lower priority reach a pause point, for 5 ms at
//    most.
// 9. Among equal priorities, time is shared first among users, by GPU time received, and then among each user's units.
//    A user's `max_share` is one more bucket, for all their processes. See user_shares.hpp.
#pragma once

#include "shim/board/decision.hpp"

namespace cugate::gate {

using GpuTime = std::chrono::nanoseconds;
using base::Duration;
using base::Time;
using board::Decision;
using board::Saturates;
using board::Status;

inline constexpr std::uint32_t whole_share = 1000;
// The longest wait under rule 8.
inline constexpr Duration longest_finish = std::chrono::milliseconds(5);

struct Rules {
  std::uint32_t permits = 0;  // 0: automatic
  bool preempt = true;
  Duration quantum{};
  Duration max_wait{};
  bool time_slices = true;
  bool slices_work = false;  // seen to, on this GPU
};

// One slot. Trivial, so that a snapshot costs only the slots in use.
struct Member {
  bool present;
  bool wants;
  Saturates saturates;
  bool holds_elsewhere;
  bool bypass;
  bool standing;    // a stream of its stands at a turn point
  bool blocked;     // none of its kernels can run, or it has stopped saying that they can
  bool host_bound;  // it leaves the GPU idle between many small kernels
  bool near_wait;   // but is about to wait for it
  bool stepwise;    // it waits for the GPU many times in each turn
  bool dense;       // it keeps the GPU busy for as long as it wants it
  bool owed;        // a turn, by min_share
  std::uint16_t generation;
  std::int32_t priority;
  std::uint32_t weight;     // thousandths, at least 1
  std::uint32_t min_share;  // thousandths, 0 to whole_share
  std::uint32_t max_share;  // thousandths, 1 to whole_share
  std::uint64_t group;
  std::uint32_t user;
  std::uint32_t user_weight, user_min_share, user_max_share;  // for all its user's processes, as the three above
  std::uint32_t received_us;                                  // GPU time, which wraps
  Duration slice;                                             // its compute slice; 0 for libcuda's
  Time heartbeat;
  Time stopped_turn;
  Time last_active;
  Time owed_at;
  Time long_kernel_at;

  bool is_capped() const { return max_share < whole_share || user_max_share < whole_share; }
  bool was_active(Time since) const { return present && (wants || last_active > since); }
};

struct Snapshot {
  Rules rules;
  std::size_t count;
  std::array<Member, board::slot_count> members;
};

// Gives all members of a group the least max_share among them. The functions below expect that.
void share_caps(Snapshot& snapshot) noexcept;

// Moves `decision` on to `now`. Allocates nothing.
void decide(const Snapshot& snapshot, Time now, Decision& decision) noexcept;

// What a process's neighbours mean for its launches: which pause points it needs, and what it must keep track of.
struct PauseNeeds {
  bool preemptible = false;  // a higher priority is attached
  bool pressed = false;      // and has used the GPU in the last second
  bool takes_turns = false;
  bool hurried = false;   // it is pressed, and no time slice is known to cut the wait for its next pause point
  bool outranks = false;  // it can pause a lower priority
  bool shared = false;    // another process is attached

  static constexpr unsigned width = 6;
  bool needs_points() const { return preemptible || takes_turns; }
  bool holds_others_back() const { return outranks || (takes_turns && shared); }
  // Whether launches need anything but the permit. If so, their kernels are timed.
  bool any() const { return shared || takes_turns; }

  unsigned bits() const { return spacing() | (pressed ? 2 : 0) | (outranks ? 16 : 0) | (shared ? 32 : 0); }
  static PauseNeeds from_bits(std::uint64_t bits) {
    return {(bits & 1) != 0, (bits & 2) != 0, (bits & 4) != 0, (bits & 8) != 0, (bits & 16) != 0, (bits & 32) != 0};
  }
  // Equal where pause points go in the same places.
  unsigned spacing() const { return (preemptible ? 1 : 0) | (takes_turns ? 4 : 0) | (hurried ? 8 : 0); }
};

PauseNeeds pause_needs(const Snapshot& snapshot, std::size_t slot, Time now) noexcept;

}  // namespace cugate::gate
