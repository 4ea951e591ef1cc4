#include "shim/gate/policy/arbiter.hpp"

#include <utility>

#include "shim/base/signals.hpp"
#include "shim/gate/policy/min_share.hpp"

namespace cugate::gate {
namespace {

using namespace std::chrono_literals;

void set_pause_word(board::Tenancy& tenancy, Status status) {
  const std::uint32_t level = status == Status::yielding ? board::closing
                              : is_paused(status)        ? board::closed
                                                         : board::open;
  if (tenancy.pause.level.load() != level) tenancy.pause.level = level;
}

Member read_member(const board::Slot& slot, Time now) {
  const std::uint32_t occupant = slot.occupant.load();
  if ((occupant & 1) == 0) return {};
  const board::Demand& demand = slot.tenancy.demand;
  const auto& standing = slot.tenancy.pause.standing;
  const bool wants = demand.wants.load() != 0;
  return {
      .present = true,
      .wants = wants,
      .saturates = demand.saturates.load(),
      .holds_elsewhere = demand.holds_elsewhere.load() != 0,
      .bypass = demand.bypass.load() != 0,
      .standing = wants && std::any_of(standing.begin(), standing.end(), [](auto& word) { return word.load() != 0; }),
      .blocked = demand.blocked.load() != 0 || demand.lease.load() < now,
      .host_bound = demand.host_bound.load() != 0,
      .near_wait = demand.waits_until.load() > now,
      .stepwise = demand.stepwise.load() != 0,
      .dense = demand.dense.load() != 0,
      .owed = demand.owed.load() != 0,
      .generation = static_cast<std::uint16_t>(occupant),
      .priority = demand.priority.load(),
      .weight = std::max(demand.weight.load(), 1U),
      .min_share = std::min(demand.min_share.load(), whole_share),
      .max_share = std::clamp(demand.max_share.load(), 1U, whole_share),
      .group = demand.group.load(),
      .user = demand.user.load(),
      .user_weight = std::max(demand.user_weight.load(), 1U),
      .user_min_share = std::min(demand.user_min_share.load(), whole_share),
      .user_max_share = std::clamp(demand.user_max_share.load(), 1U, whole_share),
      .received_us = demand.received_us.load(),
      .slice = Duration(demand.slice_us.load()),
      .heartbeat = demand.heartbeat.load(),
      .stopped_turn = demand.stopped_turn.load(),
      .last_active = slot.tenancy.totals.last_active.load(),
      .owed_at = demand.owed_at.load(),
      .long_kernel_at = demand.long_kernel_at.load()};
}

}  // namespace

Rules read_rules(const board::Header& header) noexcept {
  return {.permits = header.rules.permits.load(),
          .preempt = header.rules.preempt.load() != 0,
          .quantum = std::clamp<Duration>(header.rules.quantum.load(), 100us, 24h),
          .max_wait = std::clamp<Duration>(header.rules.max_wait.load(), 100us, 24h * 7),
          .time_slices = header.rules.time_slices.load() != 0,
          .slices_work = header.scheduling.slices_work.load() != 0};
}

void take_snapshot(const board::OwnSlot& own_slot, Snapshot& snapshot) noexcept {
  const Time now = base::now();
  snapshot.rules = read_rules(own_slot.header());
  snapshot.count = std::max(own_slot.board().extent(), own_slot.index() + 1);
  for (std::size_t i = 0; i < snapshot.count; ++i) snapshot.members[i] = read_member(own_slot.layout().slots[i], now);
  share_caps(snapshot);
}

board::TurnView Arbiter::read_turn() const noexcept {
  const board::OwnSlot& own_slot = member_.own_slot();
  board::TurnView result = board::read_turn(own_slot.layout(), own_slot.index());
  const auto generation = static_cast<std::uint16_t>(own_slot.layout().slots[own_slot.index()].occupant.load());
  if (result.turn.generation != generation) result.turn = {};
  return result;
}

void Arbiter::decide() noexcept {
  decide_quietly();
  wake_due();
}

void Arbiter::decide_quietly() noexcept {
  const base::SignalsBlocked no_handlers;
  const std::lock_guard lock(mutex_);
  const board::OwnSlot& own_slot = member_.own_slot();
  board::Layout& layout = own_slot.layout();
  // The decision is read before the slots. Whoever changes a slot publishes afterwards, so a decision made from an
  // older snapshot either loses its CAS or is replaced.
  board::Stamp seen = 0;
  do {
    seen = read_decision(layout, before_);
    take_snapshot(own_slot, snapshot_);
    after_.summary = before_.summary;
    std::copy_n(before_.turns.begin(), before_.summary.count, after_.turns.begin());
    after_.user_count = before_.user_count;
    std::copy_n(before_.users.begin(), before_.user_count, after_.users.begin());
    gate::decide(snapshot_, base::now(), after_);
  } while (!publish(layout, own_slot.index(), seen, after_));

  // Stores made for a decision that has been replaced meanwhile could undo the newer one's, so go round again.
  const Decision* current = &after_;
  for (board::Stamp stamp = board::successor(seen, own_slot.index());;) {
    for (std::size_t i = 0; i < current->summary.count; ++i) {
      if (layout.slots[i].present()) set_pause_word(layout.slots[i].tenancy, current->turns[i].status);
    }
    if (current == &after_) note_wakeups(own_slot);
    if (layout.header.decision.load() == stamp) break;
    stamp = read_decision(layout, before_);
    current = &before_;
  }
}

void Arbiter::note_wakeups(const board::OwnSlot& own_slot) {
  const board::Summary& was = before_.summary;
  const board::Summary& is = after_.summary;
  for (std::size_t i = 0; i < is.count; ++i) {
    const Status status = after_.turns[i].status;
    const bool changed = status != before_.turn(i).status;
    if (changed && may_launch(status)) own_slot.layout().slots[i].tenancy.wakeups.permit.wake();
    // A holder looks closely for the end of its work only while that matters to someone.
    const bool newly = changed || (was.waiting == 0 && is.waiting != 0);
    if (!uses_gpu(status) || !newly) continue;
    const bool timed = own_slot.layout().slots[i].tenancy.demand.timed_until.load() > is.at;
    if (is.waiting != 0 || snapshot_.members[i].is_capped() || timed) completions_due_.set(i);
  }
  if (is.reviewer < is.count && (is.reviewer != was.reviewer || is.review_at < was.review_at)) {
    watchers_due_.set(is.reviewer);
  }
  any_due_ = completions_due_.any() || watchers_due_.any();
}

void Arbiter::wake() noexcept {
  const base::SignalsBlocked no_handlers;
  std::unique_lock lock(mutex_);
  const Slots completions = std::exchange(completions_due_, {});
  const Slots watchers = std::exchange(watchers_due_, {});
  any_due_ = false;
  lock.unlock();
  auto& slots = own_slot().layout().slots;
  for (std::size_t i = 0, end = own_slot().board().extent(); i < end; ++i) {
    if (completions[i]) slots[i].tenancy.wakeups.completion.wake();
    if (watchers[i]) slots[i].tenancy.wakeups.watcher.wake();
  }
}

void Arbiter::repair() noexcept {
  const board::OwnSlot& own_slot = member_.own_slot();
  board::TurnView seen;
  do {
    seen = read_turn();
    set_pause_word(own_slot.mine(), has_left() ? Status::idle : seen.turn.status);
  } while (own_slot.header().decision.load() != seen.stamp);
}

PauseNeeds Arbiter::assess_pause_needs() noexcept {
  const base::SignalsBlocked no_handlers;
  const std::lock_guard lock(mutex_);
  const board::OwnSlot& own_slot = member_.own_slot();
  const std::uint64_t roster = own_slot.header().roster.load();
  take_snapshot(own_slot, snapshot_);
  const bool present = snapshot_.members[own_slot.index()].present;
  const PauseNeeds result = present ? gate::pause_needs(snapshot_, own_slot.index(), base::now()) : PauseNeeds{};
  min_share_ = present ? scaled_min_share(snapshot_, own_slot.index(), base::now()) : 0;
  capped_ = present && snapshot_.members[own_slot.index()].is_capped();
  pause_needs_ = roster << PauseNeeds::width | result.bits();
  return result;
}

void Arbiter::leave() noexcept {
  left_ = true;
  own_slot().vacate();
  own_slot().mine().wakeups.permit.wake();
  // Exit must not wait, not even for a thread that a debugger has stopped under the lock. The next in line decides soon
  // anyway.
  if (!mutex_.try_lock()) return;
  mutex_.unlock();
  decide();
}

}  // namespace cugate::gate
