#include "shim/gate/policy/scheduling_units.hpp"

#include <memory>
#include <tuple>

#include "shim/gate/policy/accounts.hpp"
#include "shim/gate/policy/slices.hpp"

namespace cugate::gate {
namespace {

using namespace std::chrono_literals;

std::int32_t rank_of(const Member& member) { return member.owed ? INT32_MAX : member.priority; }

// The time in which a unit of this weight gains that much lead.
Duration time_for(std::int64_t lead, std::uint32_t weight) {
  return lead <= 0 ? Duration::zero()
                   : Duration(static_cast<std::int64_t>(static_cast<double>(lead) * weight / 1e6) + 1);
}

}  // namespace

bool precedes(const SchedulingUnit& a, const SchedulingUnit& b) {
  return std::tie(b.priority, a.user_standing.lead, a.user, a.lead, a.since, a.slots[0]) <
         std::tie(a.priority, b.user_standing.lead, b.user, b.lead, b.since, b.slots[0]);
}

Duration rest_of_turn(const SchedulingUnit& holder, const SchedulingUnit& challenger, Duration quantum, Time now) {
  if (challenger.priority < holder.priority) return Duration::max();
  const Duration rest_of_quantum = std::max(holder.since + quantum - now, Duration::zero());
  // Otherwise a busy process that drops its permit between steps would lose a whole quantum each time.
  if (challenger.priority > holder.priority) return challenger.saturates ? Duration::zero() : rest_of_quantum;
  // A turn runs on while the holder is behind, and ends early once it is a quantum ahead. Without the second rule a
  // process that drops its permit between steps would wait a whole quantum for each, whatever its weight.
  const bool one_user = holder.user == challenger.user;
  const Standing own = one_user ? Standing{holder.lead, holder.weight} : holder.user_standing;
  const Standing other = one_user ? Standing{challenger.lead, challenger.weight} : challenger.user_standing;
  const std::int64_t ahead = own.lead - other.lead, limit = service(quantum, std::max(own.weight, other.weight));
  const Duration rest =
      std::min(std::max(rest_of_quantum, time_for(-ahead, own.weight)), time_for(limit - ahead, own.weight));
  // A user's lead grows only as GPU time is sampled, so an earlier look would find the same.
  return one_user || rest == Duration::zero() ? rest : std::max<Duration>(rest, 1ms);
}

SchedulingUnits::SchedulingUnits(const Snapshot& snapshot, Decision& decision, Duration elapsed)
    : snapshot_(snapshot), decision_(decision), users_(snapshot, decision, elapsed) {
  std::size_t present = 0;
  for (std::size_t i = 0; i < snapshot.count; ++i) {
    if (snapshot.members[i].present) slots_[present++] = i;
  }
  const auto key = [&](std::uint16_t slot) {
    const Member& member = snapshot.members[slot];
    return std::tuple(rank_of(member), member.group, member.group == 0 ? slot : 0);
  };
  std::sort(slots_.begin(), slots_.begin() + present, [&](auto a, auto b) { return key(a) < key(b); });
  for (std::size_t first = 0, end = 0; first < present; first = end) {
    while (end < present && key(slots_[end]) == key(slots_[first])) ++end;
    std::construct_at(&units_[count_++], form({&slots_[first], end - first}, elapsed));
  }
  const auto rivalry = [](const SchedulingUnit& unit) { return std::pair(unit.priority, unit.user); };
  if (users_.any()) {
    users_.serve(all());
    std::sort(all().begin(), all().end(), [&](const auto& a, const auto& b) { return rivalry(a) < rivalry(b); });
  }
  for (std::size_t first = 0, end = 0; first < count_; first = end) {
    while (end < count_ && rivalry(units_[end]) == rivalry(units_[first])) ++end;
    rebase_leads({&units_[first], end - first});
  }
  std::sort(all().begin(), all().end(), precedes);
}

bool SchedulingUnits::is_throttled(std::size_t slot) const {
  return out_of_credit(snapshot_.members[slot], decision_.turns[slot]) || users_.throttles(slot);
}

SchedulingUnit SchedulingUnits::form(std::span<const std::uint16_t> slots, Duration elapsed) {
  const Rules& rules = snapshot_.rules;
  const Time now = decision_.summary.at;
  SchedulingUnit unit{.slots = slots, .lead = INT64_MIN, .priority = rank_of(snapshot_.members[slots[0]])};
  unit.host_bound = unit.stepwise = unit.on_short_slices = true;
  unit.needs_permit = rules.permits != 0;
  Time held_since = now;
  Time waiting_since = now;
  for (const std::size_t slot : slots) {
    const Member& member = snapshot_.members[slot];
    const board::Turn& turn = decision_.turns[slot];
    const bool awake = member.wants && !member.bypass && member.heartbeat >= now - board::silence_limit(rules.max_wait);
    // A paused process stays in line whatever it says, since the pause may be what it is stuck behind.
    blocked_[slot] = awake && member.blocked && uses_gpu(turn.status);
    const bool active = awake && !blocked_[slot];
    const bool holding = turn.status == Status::holding;
    const bool yielding = turn.status == Status::yielding && !member.standing && member.stopped_turn != turn.since;
    contends_[slot] = active && !is_throttled(slot);
    drains_[slot] = active && (holding || yielding);

    unit.lead = std::max(unit.lead, turn.lead);
    unit.weight = std::max(unit.weight, member.weight);
    unit.contends |= contends_[slot];
    unit.saturates |= member.saturates == Saturates::yes;
    unit.host_bound &= (member.host_bound && !member.near_wait) || !contends_[slot];
    unit.stepwise &= (member.stepwise && !member.host_bound) || !contends_[slot];
    unit.on_short_slices &= is_short(member.slice) || !member.wants;
    // Busy processes on short slices would lose half of the GPU to switching, so "perhaps" is enough for turns there.
    const Saturates enough = is_short(member.slice) ? Saturates::perhaps : Saturates::yes;
    unit.needs_permit |= member.saturates >= enough && !member.host_bound;
    unit.held |= holding;
    unit.occupies |= drains_[slot] && (holding || rules.permits != 0 || now < turn.since + rules.quantum);
    unit.dense |= member.dense && contends_[slot];
    unit.ran |= uses_gpu(turn.status) && !member.bypass && !blocked_[slot];
    if (holding) held_since = std::min(held_since, turn.since);
    if (turn.status != Status::idle) waiting_since = std::min(waiting_since, turn.since);
  }
  unit.held &= unit.contends;
  unit.occupies &= unit.needs_permit;
  unit.since = unit.held ? held_since : waiting_since;

  const std::int64_t greatest = service(greatest_lag(rules), unit.weight);
  const bool charged = unit.ran && unit.needs_permit && decision_.summary.waiting != 0;
  unit.lead = std::clamp(unit.lead, -greatest, greatest) + (charged ? service(elapsed, unit.weight) : 0);
  return unit;
}

// The least served contender is the zero. An idle unit falls behind it by a quantum at most, so rest earns little.
void SchedulingUnits::rebase_leads(std::span<SchedulingUnit> equals) {
  std::int64_t least = INT64_MAX;
  for (const SchedulingUnit& unit : equals) {
    if (unit.contends && unit.needs_permit) least = std::min(least, unit.lead);
  }
  for (SchedulingUnit& unit : equals) {
    if (least != INT64_MAX) unit.lead = std::max(unit.lead - least, -service(snapshot_.rules.quantum, unit.weight));
    for (const std::size_t slot : unit.slots) decision_.turns[slot].lead = unit.lead;
  }
}

}  // namespace cugate::gate
