#include "shim/gate/policy/slices.hpp"

#include <span>

namespace cugate::gate {
namespace {

using namespace std::chrono_literals;

// How long after its last kernel a priority still counts as the highest.
constexpr Duration top_memory = 2s;
// The same where at most one process is active, which a short slice costs nothing. A rare request then has its slice.
constexpr Duration lone_memory = 60s;
constexpr Duration lower_memory = 10s;
// Slices change a few ticks ahead of an overdue turn, so that they are in place for it.
constexpr Duration overdue_notice = 300ms;
constexpr Duration unbroken_run = 500ms;

// Who is active, seen from one slot.
class Scene {
 public:
  Scene(const Snapshot& snapshot, const Decision& decision, std::size_t slot, Time now)
      : snapshot_(snapshot), decision_(decision), slot_(slot), self_(snapshot.members[slot]), now_(now) {
    const bool lone = count([&](const Member& member) { return is_active(member, top_memory); }) <= 1;
    top_memory_ = lone ? lone_memory : top_memory;
    for (const Member& member : members()) {
      if (is_active(member, top_memory_)) top_ = std::max(top_, member.priority);
    }
  }

  SliceChoice choose(Surroundings surroundings) const {
    if (self_.priority > top_ || !any([&](const Member& member) { return is_lower(member); }))
      return {.reason = "no two priorities are active"};
    if (surroundings.strangers == Strangers::busy) return {.reason = "a program without cugate may be busy"};
    if (!top_leaves_gaps() && any([&](const Member& member) { return is_lower(member) && was_owed(member); }))
      return {.reason = "min_share owes turns"};
    return self_.priority == top_ ? for_top(surroundings) : for_lower(surroundings);
  }

 private:
  std::span<const Member> members() const { return {snapshot_.members.data(), snapshot_.count}; }
  std::ptrdiff_t count(auto predicate) const { return std::count_if(members().begin(), members().end(), predicate); }
  bool any(auto predicate) const { return std::any_of(members().begin(), members().end(), predicate); }
  bool any_other(auto predicate) const {
    return any([&](const Member& member) { return &member != &self_ && predicate(member); });
  }

  bool is_stopped(const Member& member) const {
    return member.present && member.heartbeat < now_ - board::silence_limit({});
  }
  bool is_active(const Member& member, Duration memory) const {
    return member.was_active(now_ - memory) && !is_stopped(member);
  }
  bool is_top(const Member& member) const { return member.priority == top_ && is_active(member, top_memory_); }
  bool is_lower(const Member& member) const { return member.priority < top_ && is_active(member, lower_memory); }
  bool was_owed(const Member& member) const { return member.owed || member.owed_at > now_ - top_memory; }
  bool top_leaves_gaps() const {
    return !any([&](const Member& member) { return is_top(member) && !member.host_bound; });
  }
  board::Turn turn_of(const Member& member) const { return decision_.turn(&member - snapshot_.members.data()); }

  SliceChoice for_top(Surroundings surroundings) const {
    if (self_.saturates != Saturates::no && any_other([&](const Member& member) { return is_top(member); }))
      return {.reason = "a long slice would hold its equals back"};
    // Copies keep libcuda's slice, which covers 100 MB: a longer one would starve a lower priority's uploads.
    return {surroundings.display ? long_slice_with_display : long_slice, {}, "it has the highest active priority"};
  }

  SliceChoice for_lower(Surroundings surroundings) const {
    const board::Turn turn = decision_.turn(slot_);
    const Duration max_wait = snapshot_.rules.max_wait;
    // With a short max_wait, turns come and go between two looks.
    const bool frequent = max_wait < 2 * overdue_notice && decision_.summary.next_overdue_at > now_ - top_memory;
    const bool due =
        turn.status == Status::waiting && turn.since < now_ - std::max(max_wait - overdue_notice, max_wait / 2);
    const bool runs_in_gaps = top_leaves_gaps() && snapshot_.rules.slices_work;
    if (!runs_in_gaps && (due || frequent || turn.status == Status::overdue))
      return {.reason = "max_wait owes it a turn"};
    if (self_.bypass) return {.reason = "it is freeing or waiting for memory"};
    if (runs_jointly()) return {joint_slice, short_slice, "a higher priority is active, and it runs beside equals"};
    if (runs_in_gaps) return {gap_slice, short_slice, "it runs in the gaps that a higher priority leaves"};
    if (surroundings.strangers == Strangers::none && !surroundings.stalled && gets_nothing_by_design())
      return {least_slice, least_copy_slice, "it alone is below an active higher priority"};
    return {short_slice, short_slice, "a higher priority is active"};
  }

  bool runs_jointly() const {
    const auto is_busy = [&](const Member& member) { return is_lower(member) && member.saturates != Saturates::no; };
    return is_busy(self_) && any_other([&](const Member& other) {
             const bool together = snapshot_.rules.permits > 1 || (self_.group != 0 && other.group == self_.group);
             return together && other.priority == self_.priority && is_busy(other);
           });
  }

  bool gets_nothing_by_design() const {
    return self_.min_share == 0 && is_lower(self_) && !any_other([&](const Member& other) {
             // Fills and small copies pass no gate and are owed no turn, so a higher priority that never rests would
             // starve them.
             const board::Turn turn = turn_of(other);
             const bool on_gpu = other.present && uses_gpu(turn.status);
             const bool restless = on_gpu && turn.since < now_ - unbroken_run;
             // The gate lets both run, as it does while one waits for memory.
             const bool beside = on_gpu && !other.blocked && may_launch(turn_of(self_).status);
             return is_stopped(other) || is_lower(other) || (is_top(other) && other.host_bound) || restless || beside;
           });
  }

  const Snapshot& snapshot_;
  const Decision& decision_;
  const std::size_t slot_;
  const Member& self_;
  const Time now_;
  Duration top_memory_{};
  std::int32_t top_ = INT32_MIN;
};

}  // namespace

SliceChoice choose_slices(const Snapshot& snapshot, const Decision& decision, std::size_t slot,
                          Surroundings surroundings, Time now) noexcept {
  if (!snapshot.rules.time_slices || !snapshot.rules.preempt) return {.reason = "the config leaves slices alone"};
  if (!snapshot.members[slot].present) return {.reason = "it has left the board"};
  return Scene(snapshot, decision, slot, now).choose(surroundings);
}

bool is_relaxation(Duration from, Duration to) noexcept {
  if (from == Duration::zero() || to == Duration::zero()) return to == Duration::zero();
  return from <= joint_slice ? to > from : to < from;
}

}  // namespace cugate::gate
