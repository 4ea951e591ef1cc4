#include "shim/gate/policy/user_shares.hpp"

#include <algorithm>
#include <tuple>
#include <utility>

#include "shim/gate/policy/accounts.hpp"
#include "shim/gate/policy/scheduling_units.hpp"

namespace cugate::gate {
namespace {

using namespace std::chrono_literals;
using board::UserAccount;

// UserAccount::recent_us fades over this time.
constexpr Duration recent_span = 250ms;

bool needs_accounts(const Snapshot& snapshot) {
  const Member* first = nullptr;
  for (const Member& member : std::span(snapshot.members.data(), snapshot.count)) {
    if (!member.present) continue;
    if (first == nullptr) first = &member;
    if (member.user != first->user || member.user_max_share < whole_share) return true;
  }
  return false;
}

}  // namespace

UserShares::UserShares(const Snapshot& snapshot, Decision& decision, Duration elapsed)
    : snapshot_(snapshot), decision_(decision), elapsed_(elapsed) {
  if (needs_accounts(snapshot)) {
    const auto before = decision.users;
    const std::span earlier(before.data(), decision.user_count);
    for (std::size_t slot = 0; slot < snapshot.count; ++slot) {
      if (snapshot.members[slot].present) open_account(slot, earlier);
    }
    for (std::size_t account = 0; account < count_; ++account) settle_cap(account, earlier);
  }
  decision.user_count = count_;
}

// Users beyond the size of the table share its last account.
void UserShares::open_account(std::size_t slot, std::span<const UserAccount> earlier) {
  const Member& member = snapshot_.members[slot];
  const auto priority = static_cast<std::int16_t>(member.priority);
  const auto fits = [&](const UserAccount& account) {
    return account.user == member.user && account.priority == priority;
  };
  const auto first = decision_.users.begin();
  const std::size_t index =
      std::min<std::size_t>(std::find_if(first, first + count_, fits) - first, tallies_.size() - 1);
  if (index == count_) {
    const auto old = std::find_if(earlier.begin(), earlier.end(), fits);
    decision_.users[index] = old != earlier.end() ? *old : UserAccount{.user = member.user, .priority = priority};
    tallies_[count_++] = {.max_share = whole_share};
  }
  account_of_[slot] = index;
  Tally& tally = tallies_[index];
  tally.weight = std::max(tally.weight, member.user_weight);
  tally.max_share = std::min(tally.max_share, member.user_max_share);
  const board::Turn& turn = decision_.turns[slot];
  tally.ran |= uses_gpu(turn.status);
  tally.comes_back |=
      member.dense && (turn.status != Status::idle || turn.since > decision_.summary.at - snapshot_.rules.quantum);
}

// A user has one bucket, as a group has, and each of their accounts holds a copy.
void UserShares::settle_cap(std::size_t index, std::span<const UserAccount> earlier) {
  UserAccount& account = decision_.users[index];
  const std::uint32_t share = tallies_[index].max_share;
  const auto old =
      std::find_if(earlier.begin(), earlier.end(), [&](auto& other) { return other.user == account.user; });
  const bool known = share < whole_share && old != earlier.end();
  bool ran = false;
  for (std::size_t i = 0; i < count_; ++i) ran |= decision_.users[i].user == account.user && tallies_[i].ran;
  account.credit_us = next_credit(known ? old->credit_us : full_credit(share), share, elapsed_, ran);
  account.throttled = is_spent(account.credit_us, share, known && old->throttled != 0) ? 1 : 0;
}

void UserShares::serve(std::span<SchedulingUnit> units) {
  for (SchedulingUnit& unit : units) gather(unit);
  const bool gpu_is_full = charge();
  rebase();
  for (SchedulingUnit& unit : units) unit.user_standing = {decision_.users[unit.user].lead, tallies_[unit.user].weight};
  if (snapshot_.rules.permits != 0) return;
  mark_deferring(units, gpu_is_full);
  for (std::size_t account = 0; gpu_is_full && account < count_; ++account) keep_to_one(account, units);
}

// A group of several users counts as the user of its first slot.
void UserShares::gather(SchedulingUnit& unit) {
  unit.user = account_of_[*std::min_element(unit.slots.begin(), unit.slots.end())];
  Tally& tally = tallies_[unit.user];
  tally.contends |= unit.contends;
  tally.wants_turns |= unit.contends && unit.needs_permit;
  if (unit.needs_permit && (snapshot_.rules.permits != 0 || !unit.saturates)) {
    tally.permit_time += unit.ran ? elapsed_ : Duration::zero();
    return;
  }
  for (const std::uint32_t slot : unit.slots) {
    const Member& member = snapshot_.members[slot];
    tally.received_us += member.received_us;
    const std::uint32_t source = (slot << 16 | member.generation) * 0x9e3779b1;
    tally.sources += (source ^ source >> 15) | 1;
  }
}

bool UserShares::charge() {
  const std::int64_t span = recent_span.count(), faded = std::min(elapsed_, recent_span).count();
  std::int64_t recent = 0;
  for (std::size_t i = 0; i < count_; ++i) {
    UserAccount& account = decision_.users[i];
    const Tally& tally = tallies_[i];
    // A sum over other processes than last time says nothing.
    const auto step =
        static_cast<std::int32_t>(account.sources == tally.sources ? tally.received_us - account.received_us : 0);
    const Duration had = Duration(std::max(step, 0)) + tally.permit_time;
    account.received_us = tally.received_us;
    account.sources = tally.sources;
    const std::int64_t bound = service(greatest_lag(snapshot_.rules), tally.weight);
    account.lead = std::clamp(account.lead, -bound, bound) + service(had, tally.weight);
    const std::int64_t kept = std::int64_t{account.recent_us} - (account.recent_us * faded + span / 2) / span;
    recent += account.recent_us = static_cast<std::int32_t>(std::clamp<std::int64_t>(kept + had.count(), 0, span));
  }
  return recent * 100 >= span * 85;
}

void UserShares::rebase() {
  std::array<Standing, board::account_count> tops;  // the greatest lead and the greatest weight among its equals
  for (std::size_t i = 0; i < count_; ++i) {
    tops[i] = {decision_.users[i].lead, tallies_[i].weight};
    for (std::size_t other = 0; other < count_; ++other) {
      if (other == i || decision_.users[other].priority != decision_.users[i].priority) continue;
      tops[i] = {std::max(tops[i].lead, decision_.users[other].lead), std::max(tops[i].weight, tallies_[other].weight)};
      tallies_[i].has_rival |= tallies_[other].contends;
    }
  }
  for (std::size_t i = 0; i < count_; ++i) {
    // One who waits for turns is repaid a neighbour's long kernel in full. All others come to rest at one floor.
    const std::int64_t lag = tallies_[i].wants_turns ? service(greatest_lag(snapshot_.rules), tallies_[i].weight)
                                                     : service(3 * snapshot_.rules.quantum, tops[i].weight);
    decision_.users[i].lead = std::max(decision_.users[i].lead - tops[i].lead, -lag);
  }
}

void UserShares::mark_deferring(std::span<SchedulingUnit> units, bool gpu_is_full) {
  // For each account, whether it has work worth deferring to. Two units that both take turns need no deferring.
  struct Claim {
    bool with_turns = false, without_turns = false;
  };
  std::array<Claim, board::account_count> claims;
  for (const SchedulingUnit& unit : units) {
    if (!unit.contends || unit.host_bound || !(unit.saturates || (unit.dense && gpu_is_full))) continue;
    (unit.needs_permit ? claims[unit.user].with_turns : claims[unit.user].without_turns) = true;
  }
  std::array<Claim, board::account_count> owed;
  for (std::size_t i = 0; i < count_; ++i) {
    UserAccount& account = decision_.users[i];
    bool claimed = false;
    for (std::size_t other = 0; other < count_; ++other) {
      const Claim& claim = claims[other];
      if (other == i || decision_.users[other].priority != account.priority) continue;
      claimed |= claim.with_turns || claim.without_turns;
      // It begins half a quantum ahead and ends when they are even, so that a pause is worth its hand-overs.
      const std::uint32_t weight = std::max(tallies_[i].weight, tallies_[other].weight);
      const std::int64_t margin = account.deferring != 0 ? 0 : service(snapshot_.rules.quantum / 2, weight);
      if (account.lead - decision_.users[other].lead <= margin) continue;
      owed[i] = {owed[i].with_turns || claim.with_turns, owed[i].without_turns || claim.without_turns};
    }
    if (claimed) account.deferring = owed[i].with_turns || owed[i].without_turns ? 1 : 0;
  }
  for (SchedulingUnit& unit : units) {
    const Claim& claim = owed[unit.user];
    const bool owed_a_turn = snapshot_.members[unit.slots[0]].owed;
    unit.defers = !owed_a_turn && (claim.without_turns || (claim.with_turns && !unit.needs_permit));
  }
}

void UserShares::keep_to_one(std::size_t index, std::span<SchedulingUnit> units) {
  const UserAccount& account = decision_.users[index];
  bool awaited = false;
  for (std::size_t other = 0; account.deferring != 0 && other < count_; ++other) {
    const UserAccount& rival = decision_.users[other];
    awaited |= rival.priority == account.priority && rival.lead < account.lead && tallies_[other].comes_back;
  }
  if (!awaited) return;
  tallies_[index].has_rival = true;
  // One that runs goes on for a quantum, and then the one that has waited longest.
  const auto place = [&](const SchedulingUnit& unit) {
    const bool goes_on = unit.held && decision_.summary.at < unit.since + snapshot_.rules.quantum;
    return std::tuple(!goes_on, unit.held, unit.since);
  };
  SchedulingUnit* first = nullptr;
  for (SchedulingUnit& unit : units) {
    if (unit.user != index || !unit.dense || unit.needs_permit || unit.defers || snapshot_.members[unit.slots[0]].owed)
      continue;
    unit.defers = true;
    if (first == nullptr || place(unit) < place(*first)) first = &unit;
  }
  if (first != nullptr) first->defers = false;
}

Duration UserShares::until_change(std::size_t slot) const {
  if (!any()) return Duration::max();
  const UserAccount& account = decision_.users[account_of_[slot]];
  const Tally& tally = tallies_[account_of_[slot]];
  const Status status = account.throttled != 0 ? Status::throttled : decision_.turns[slot].status;
  const Duration left = until_credit_changes(account.credit_us, tally.max_share, status);
  // GPU time arrives without a decision, so somebody must look.
  return tally.has_rival ? std::min(left, std::max<Duration>(snapshot_.rules.quantum / 4, 1ms)) : left;
}

bool Density::add(const Sample& sample) {
  running_ += sample.running;
  if (sample.counts) offered_ += GpuTime(sample.running) / std::max(sample.sharers, 1U);
  launched_ += sample.launched;
  launches_ += sample.launches;
  if (running_ < 48ms) return dense_;

  // A loop of tiny kernels is bound by its host, whatever their times seem to be. The bar is lower once others are
  // paused for it, since it then waits out their last kernels, which a sample often misses.
  const bool fills = launched_ * 100 >= offered_ * (dense_ ? 45 : 70) && launches_ != 0 &&
                     std::min(launched_, offered_) >= 20us * static_cast<std::int64_t>(launches_);
  if (dense_ && !fills) {
    rest_ = std::exchange(next_rest_, std::min(2 * next_rest_, 128U));
  } else if (dense_) {
    next_rest_ = std::max(next_rest_ - 1, 2U);
  } else if (rest_ > 0) {
    --rest_;
  }
  running_ = {};
  offered_ = launched_ = {};
  launches_ = 0;
  return dense_ = fills && rest_ == 0;
}

}  // namespace cugate::gate
