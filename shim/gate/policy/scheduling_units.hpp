// The policy's view of the slots as units, and the order in which they are served. Pure.
#pragma once

#include <bitset>
#include <span>

#include "shim/gate/policy/user_shares.hpp"

namespace cugate::gate {

// Where a unit, or a user, stands among equals.
struct Standing {
  std::int64_t lead;  // see board::Turn
  std::uint32_t weight;
};

// What `time` adds to a lead.
inline std::int64_t service(Duration time, std::uint32_t weight) { return time.count() * 1'000'000 / weight; }
// Leads are bounded, so that nobody pays for one long kernel with more than the wait that the gate promises.
inline Duration greatest_lag(const Rules& rules) { return std::max(rules.max_wait, 4 * rules.quantum); }

struct SchedulingUnit {
  std::span<const std::uint16_t> slots;
  std::int64_t lead;  // see board::Turn
  Time since;         // when its turn began if it has one, else when its wait did
  std::int32_t priority;
  std::uint32_t weight;
  std::uint8_t user;  // its account in the decision, or 0 where there are none
  Standing user_standing;
  bool defers;  // to another user
  bool dense;   // one that contends is
  bool ran;     // under the last decision
  bool contends;
  bool needs_permit;
  bool saturates;
  bool host_bound;       // all that contend are
  bool stepwise;         // likewise
  bool on_short_slices;  // all with work have a slice on which they can run beside a higher priority
  bool held;             // had a permit under the last decision, and still contends
  bool occupies;         // its work on the GPU keeps the next unit out
  bool chosen;
};

// Whether `a` is served before `b`.
bool precedes(const SchedulingUnit& a, const SchedulingUnit& b);

// How much longer `holder` keeps its permit from `challenger`, or Duration::max().
Duration rest_of_turn(const SchedulingUnit& holder, const SchedulingUnit& challenger, Duration quantum, Time now);

class SchedulingUnits {
 public:
  // Also charges `elapsed` to the units that ran while another waited, and writes the leads to the decision.
  SchedulingUnits(const Snapshot& snapshot, Decision& decision, Duration elapsed);
  SchedulingUnits(const SchedulingUnits&) = delete;

  // In the order of precedes().
  std::span<SchedulingUnit> all() { return {units_.data(), count_}; }
  const UserShares& users() const { return users_; }
  // Its own max_share holds it, or its user's.
  bool is_throttled(std::size_t slot) const;
  // Wants a permit, and could use one.
  bool contends(std::size_t slot) const { return contends_[slot]; }
  // Held a permit, and its queued work has not come to rest.
  bool drains(std::size_t slot) const { return drains_[slot]; }
  // May run, but has no kernel that can.
  bool is_blocked(std::size_t slot) const { return blocked_[slot]; }

 private:
  SchedulingUnit form(std::span<const std::uint16_t> slots, Duration elapsed);
  void rebase_leads(std::span<SchedulingUnit> equals);

  const Snapshot& snapshot_;
  Decision& decision_;
  UserShares users_;
  std::array<std::uint16_t, board::slot_count> slots_;
  // In a union, so that only those in use are constructed. Clearing them all would be 20 KiB of cache misses in the
  // launch that begins a request.
  union {
    std::array<SchedulingUnit, board::slot_count> units_;
  };
  std::size_t count_ = 0;
  std::bitset<board::slot_count> contends_, drains_, blocked_;
};

}  // namespace cugate::gate
