#include "shim/gate/policy/policy.hpp"

#include <span>

#include "shim/gate/policy/accounts.hpp"
#include "shim/gate/policy/scheduling_units.hpp"
#include "shim/gate/policy/slices.hpp"

namespace cugate::gate {
namespace {

using namespace std::chrono_literals;
using board::slot_count;

bool is_interruptible(const Rules& rules, const Member& member) {
  return rules.slices_work && member.slice != Duration::zero() && member.slice <= short_slice;
}

// The making of one decision.
class Round {
 public:
  Round(const Snapshot& snapshot, Decision& decision, Duration elapsed)
      : snapshot_(snapshot),
        rules_(snapshot.rules),
        decision_(decision),
        now_(decision.summary.at),
        capacity_(std::max(rules_.permits, 1U)),
        units_(snapshot, decision, elapsed) {}

  void run() {
    choose();
    let_lower_finish();
    admit();
    for (const SchedulingUnit& unit : units_.all()) {
      for (const std::size_t slot : unit.slots) assign(unit, slot);
    }
    grant_overdue_turn();
    summarise();
  }

 private:
  bool preempted(const SchedulingUnit& unit) const {
    return rules_.preempt && unit.priority < (unit.on_short_slices ? top_dense_priority_ : top_priority_);
  }
  bool leaves_gaps(const SchedulingUnit& unit) const {
    return rules_.slices_work && unit.host_bound && !unit.needs_permit;
  }
  bool challenges(const SchedulingUnit& unit) const {
    return unit.contends && !unit.chosen && !unit.defers && !preempted(unit);
  }

  // Who should have the permits: the holders, then the line, then the line in place of holders whose turn is over.
  void choose() {
    const auto units = units_.all();
    for (const SchedulingUnit& unit : units) {
      if (unit.contends) top_priority_ = std::max(top_priority_, unit.priority);
      if (unit.contends && !leaves_gaps(unit)) top_dense_priority_ = std::max(top_dense_priority_, unit.priority);
    }
    std::size_t free = capacity_;
    for (const bool holders : {true, false}) {
      for (SchedulingUnit& unit : units) {
        if (!challenges(unit) || unit.held != holders || (unit.needs_permit && free == 0)) continue;
        unit.chosen = true;
        free -= unit.needs_permit ? 1 : 0;
      }
    }
    for (SchedulingUnit& challenger : units) {
      if (!challenges(challenger) || challenger.held) continue;
      const auto over = std::find_if(units.rbegin(), units.rend(), [&](const SchedulingUnit& holder) {
        return holder.chosen && holder.held && holder.needs_permit &&
               rest_of_turn(holder, challenger, rules_.quantum, now_) == Duration::zero();
      });
      if (over == units.rend()) break;
      over->chosen = false;
      challenger.chosen = true;
    }
  }

  // Whether a preempted process has a kernel under way that is worth waiting for.
  bool is_finishing(const SchedulingUnit& unit, std::size_t slot) const {
    const Member& member = snapshot_.members[slot];
    const board::Turn& turn = decision_.turns[slot];
    return preempted(unit) && units_.drains(slot) && is_interruptible(rules_, member) &&
           member.long_kernel_at < now_ - 2s && (turn.status == Status::holding || now_ < turn.since + longest_finish);
  }

  // Under rule 8. Nobody waits where another of its priority has interrupted the lower ones anyway.
  void let_lower_finish() {
    const auto units = units_.all();
    const bool all_can_wait = std::all_of(units.begin(), units.end(), [&](const SchedulingUnit& unit) {
      return !unit.chosen || (unit.stepwise && !unit.held);
    });
    lets_lower_finish_ = all_can_wait && std::any_of(units.begin(), units.end(), [&](const SchedulingUnit& unit) {
                           return std::any_of(unit.slots.begin(), unit.slots.end(),
                                              [&](std::size_t slot) { return is_finishing(unit, slot); });
                         });
    held_back_ = lets_lower_finish_;
    for (SchedulingUnit& unit : units) unit.chosen &= !lets_lower_finish_;
  }

  // A chosen unit still waits while the work of those that it replaces fills the permits.
  void admit() {
    const auto units = units_.all();
    std::size_t occupied = std::count_if(units.begin(), units.end(),
                                         [&](const SchedulingUnit& unit) { return unit.occupies && !preempted(unit); });
    for (SchedulingUnit& unit : units) {
      if (unit.chosen && unit.needs_permit && !unit.occupies && !unit.held) {
        unit.chosen = occupied < capacity_;
        held_back_ |= !unit.chosen;
        occupied += unit.chosen ? 1 : 0;
      }
      if (unit.contends && !unit.chosen && (next_ == nullptr || next_->defers)) next_ = &unit;
    }
    // One that lets the first in line run beside it is not what that waits for.
    const bool runs_beside = next_ != nullptr && next_->on_short_slices;
    for (const SchedulingUnit& unit : units) {
      if (leader_ == nullptr && unit.chosen && !(runs_beside && leaves_gaps(unit))) leader_ = &unit;
    }
    for (const SchedulingUnit& unit : units) {
      if (leader_ == nullptr && (unit.occupies || (lets_lower_finish_ && preempted(unit) && unit.contends)))
        leader_ = &unit;
    }
  }

  bool outranked(std::int32_t priority) const { return leader_ != nullptr && leader_->priority > priority; }

  Status status_of(const SchedulingUnit& unit, std::size_t slot) const {
    const Member& member = snapshot_.members[slot];
    const board::Turn& turn = decision_.turns[slot];
    if (!member.wants) return Status::idle;
    if (member.bypass) return Status::guest;
    if (units_.contends(slot)) {
      if (unit.chosen) return Status::holding;
      if (member.holds_elsewhere && !preempted(unit) && !outranked(unit.priority)) return Status::guest;
      if (turn.status == Status::overdue && now_ < turn.since + rules_.quantum) return Status::overdue;
    }
    if (units_.is_blocked(slot) && !preempted(unit) && !units_.is_throttled(slot)) return Status::guest;
    if (units_.drains(slot) && !preempted(unit)) return Status::yielding;
    if (lets_lower_finish_ && is_finishing(unit, slot)) return Status::yielding;
    return units_.is_throttled(slot) ? Status::throttled : Status::waiting;
  }

  // One slot that stands for the unit.
  std::size_t representative(const SchedulingUnit& unit) const {
    const auto found = std::find_if(unit.slots.begin(), unit.slots.end(),
                                    [&](std::size_t slot) { return units_.contends(slot) || units_.drains(slot); });
    return found != unit.slots.end() ? *found : unit.slots[0];
  }

  void assign(const SchedulingUnit& unit, std::size_t slot) {
    board::Turn& turn = decision_.turns[slot];
    const Status status = status_of(unit, slot);
    if (status != turn.status) turn.since = status == Status::holding && unit.held ? unit.since : now_;
    turn.status = status;
    if (status == Status::throttled) turn.behind = slot;
    if (status == Status::waiting && leader_ != nullptr) turn.behind = representative(*leader_);
  }

  void grant_overdue_turn() {
    std::size_t oldest = slot_count;
    for (std::size_t slot = 0; slot < snapshot_.count; ++slot) {
      const board::Turn& turn = decision_.turns[slot];
      if (!units_.contends(slot) || may_launch(turn.status)) continue;
      if (oldest == slot_count || turn.since < decision_.turns[oldest].since) oldest = slot;
    }
    Time& not_before = decision_.summary.next_overdue_at;
    not_before = std::min(not_before, now_ + 10 * rules_.quantum);
    if (oldest == slot_count) return;
    board::Turn& turn = decision_.turns[oldest];
    if (now_ >= std::max(turn.since + rules_.max_wait, not_before)) {
      turn.status = Status::overdue;
      turn.since = now_;
      not_before = now_ + (outranked(snapshot_.members[oldest].priority) ? 10 : 1) * rules_.quantum;
    }
  }

  // How long until the clock alone changes this slot's status.
  Duration until_change(std::size_t slot) const {
    const board::Turn& turn = decision_.turns[slot];
    Duration left = std::min(until_credit_changes(turn.credit_us, snapshot_.members[slot].max_share, turn.status),
                             units_.users().until_change(slot));
    // It was in line only because it was paused, and the next decision lets the others go on.
    if (turn.status == Status::holding && snapshot_.members[slot].blocked) left = Duration::zero();
    if (turn.status == Status::overdue) left = std::min(left, turn.since + rules_.quantum - now_);
    // Only the GPU knows when a stream reaches its turn point, so look again soon, and less often as it drags on.
    if (turn.status == Status::yielding)
      left = std::min(left, std::clamp<Duration>((now_ - turn.since) / 8, 100us, 10ms));
    if (units_.contends(slot) && !may_launch(turn.status)) {
      left = std::min(left, std::max(turn.since + rules_.max_wait, decision_.summary.next_overdue_at) - now_);
    }
    return left;
  }

  void summarise() {
    board::Summary& summary = decision_.summary;
    summary.wanting = summary.waiting = 0;
    summary.reviewer = slot_count;
    Duration left = 1h;
    for (std::size_t slot = 0; slot < snapshot_.count; ++slot) {
      const Status status = decision_.turns[slot].status;
      if (status == Status::idle) continue;
      summary.wanting += units_.contends(slot) ? 1 : 0;
      summary.waiting += units_.contends(slot) && status != Status::holding ? 1 : 0;
      if (const Duration own = until_change(slot); own < left) {
        left = own;
        summary.reviewer = slot;
      }
    }
    if (next_ != nullptr) {
      summary.reviewer = representative(*next_);
      for (SchedulingUnit holder : units_.all()) {
        if (held_back_ || next_->defers || !holder.chosen || !holder.needs_permit) continue;
        if (!holder.held) holder.since = now_;
        left = std::min(left, rest_of_turn(holder, *next_, rules_.quantum, now_));
      }
    }
    summary.review_at = now_ + std::max<Duration>(left, 20us);
  }

  const Snapshot& snapshot_;
  const Rules& rules_;
  Decision& decision_;
  const Time now_;
  const std::size_t capacity_;
  SchedulingUnits units_;
  std::int32_t top_priority_ = INT32_MIN;
  std::int32_t top_dense_priority_ = INT32_MIN;  // among those that leave no gaps worth using
  const SchedulingUnit* leader_ = nullptr;       // the one that the others wait for
  const SchedulingUnit* next_ = nullptr;         // the first in line
  bool lets_lower_finish_ = false;
  bool held_back_ = false;  // it waits for work to stop, and not for a turn to end
};

// Under automatic permits. Any member can make a group take turns.
bool may_take_turns(const Member& member) { return member.saturates != Saturates::no || member.group != 0; }

}  // namespace

void share_caps(Snapshot& snapshot) noexcept {
  const std::span members(snapshot.members.data(), snapshot.count);
  for (const Member& capped : members) {
    if (!capped.present || capped.group == 0 || capped.max_share == whole_share) continue;
    for (Member& other : members) {
      if (other.present && other.group == capped.group) other.max_share = std::min(other.max_share, capped.max_share);
    }
  }
}

void decide(const Snapshot& snapshot, Time now, Decision& decision) noexcept {
  const Duration elapsed = settle_accounts(snapshot, now, decision);
  Round(snapshot, decision, elapsed).run();
}

PauseNeeds pause_needs(const Snapshot& snapshot, std::size_t slot, Time now) noexcept {
  const Rules& rules = snapshot.rules;
  const Member& self = snapshot.members[slot];
  PauseNeeds result{.takes_turns = self.is_capped()};
  std::size_t rivals = 0;
  for (std::size_t i = 0; i < snapshot.count; ++i) {
    const Member& other = snapshot.members[i];
    if (i == slot || !other.present) continue;
    result.shared = true;
    result.takes_turns |= other.min_share != 0;
    result.outranks |= rules.preempt && (other.priority < self.priority || self.min_share != 0);
    if (other.priority < self.priority) continue;
    if (other.priority > self.priority && rules.preempt) {
      result.preemptible = true;
      result.takes_turns |= other.stepwise && !other.host_bound && is_interruptible(rules, self);
      result.pressed |= other.was_active(now - 1s);
    } else if (self.group == 0 || other.group != self.group || other.priority != self.priority) {
      // Unequal weights and fairness among users will be wanted as soon as the GPU is full, and by then the queue would
      // have no pause points.
      const bool clash = may_take_turns(self) && may_take_turns(other);
      rivals += rules.permits != 0 || clash || other.weight != self.weight || other.user != self.user ? 1 : 0;
    }
  }
  result.takes_turns |= rivals >= std::max(rules.permits, 1U);
  result.hurried = result.pressed && !(rules.slices_work && self.slice == least_slice);
  return result;
}

}  // namespace cugate::gate
