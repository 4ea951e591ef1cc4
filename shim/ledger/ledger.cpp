#include "shim/ledger/ledger.hpp"

#include <numeric>
#include <utility>

#include "shim/base/futex.hpp"
#include "shim/ledger/quota.hpp"

namespace cugate::ledger {
namespace {

constexpr int most_tries = 20;

Size slack_of(Kind kind, Size size) { return kind == Kind::plain ? page_slack(size) : 0; }

// Release: readers rely on the order of these stores alone. Only hold() writes before it reads a neighbour's figure.
void update(board::Shared<std::uint64_t>& field, Size value) {
  if (field.load() != value) field.store(value, std::memory_order_release);
}

}  // namespace

Size limit_of(const config::ProcessSettings& settings, Size capacity) {
  return settings.memory_limit ? std::min(settings.memory_limit->of({capacity}).count, largest_size) : 0;
}

void Ledger::Uncharge::operator()(Ledger* ledger) const {
  const std::lock_guard lock(ledger->mutex_);
  ledger->count(kind) -= size;
  ledger->slack_ -= slack_of(kind, size);
  ++ledger->changes_;
  ledger->settle();
}

void Ledger::RollBack::operator()(Ledger* ledger) const {
  const std::lock_guard lock(ledger->mutex_);
  ledger->pending_ -= size;
  --ledger->holds_;
  ledger->settle();
}

Ledger::Charge Ledger::commit(Hold hold, Kind kind, Size size) {
  Ledger& ledger = *hold.release();
  const std::lock_guard lock(ledger.mutex_);
  ledger.pending_ -= hold.get_deleter().size;
  --ledger.holds_;
  ledger.count(kind) += size;
  ledger.slack_ += slack_of(kind, size);
  ++ledger.changes_;
  ledger.settle();
  return {&ledger, {kind, size}};
}

Ledger::Hold Ledger::hold(Size size) {
  const board::OwnSlot& own_slot = member_.own_slot();
  for (int tries = 1;; ++tries) {
    std::unique_lock lock(mutex_);
    // Write mine, then read theirs: of two members of a group that race, at least one sees the other.
    own_slot.mine().memory.pending = pending_ += size;
    const GroupUse rest = limit() != 0 ? read_group(own_slot.board(), own_slot.mine().demand.group) : GroupUse{};
    if (limit() == 0 || size == 0 || used() + pending_ + rest.used + rest.pending <= limit()) {
      ++holds_;
      return {this, {size}};
    }
    const bool lost_a_race = used() + pending_ + rest.used <= limit();
    own_slot.mine().memory.pending = pending_ -= size;
    lock.unlock();
    // A member of the group that has only just died is still counted.
    if (rest.used + rest.pending != 0 && own_slot.board().reap()) continue;
    if (!lost_a_race || tries >= most_tries) return nullptr;
    // Both may have stepped back, so they return at different times.
    base::sleep(Duration(100 + 50 * (own_slot.index() % 16)));
  }
}

void Ledger::change(Size& figure, Size size) {
  const std::lock_guard lock(mutex_);
  if (std::exchange(figure, size) == size) return;
  ++changes_;
  settle();
}

void Ledger::set_limit(Size limit, Size quota) {
  const std::lock_guard lock(mutex_);
  limit_ = limit;
  quota_ = quota;
  settle();
}

Ledger::Mark Ledger::mark() const {
  const std::lock_guard lock(mutex_);
  return {changes_, resident(), holds_ == 0};
}

bool Ledger::reconcile(const Mark& before, Size figure) {
  const std::lock_guard lock(mutex_);
  if (!before.settled || holds_ != 0 || before.changes != changes_ || figure < resident()) return false;
  if (std::exchange(context_unmeasured_, false)) count(Kind::context) = excess(figure, resident() + slack_ + local_);
  correction_ = static_cast<std::int64_t>(figure - resident() - count(Kind::context) - slack_ - local_);
  settle();
  return true;
}

void Ledger::contexts_changed(Size change) {
  const std::lock_guard lock(mutex_);
  count(Kind::context) += change;
  context_unmeasured_ = true;
  ++changes_;
  settle();
}

void Ledger::contexts_gone() {
  const std::lock_guard lock(mutex_);
  count(Kind::context) = 0;
  correction_ = 0;
  local_ = 0;
  context_unmeasured_ = false;
  ++changes_;
  settle();
}

Size Ledger::room(Size leeway) const {
  const Size under_limit = limit() != 0 ? excess(limit() + leeway, group_used()) : largest_size;
  if (quota() == 0) return under_limit;
  const auto [me, others] = snapshot_peers(member_.own_slot().board());
  return std::min(under_limit, excess(quota() + leeway, quota_used(others, me)));
}

Size Ledger::group_used() const {
  const board::OwnSlot& own_slot = member_.own_slot();
  return used() + read_group(own_slot.board(), own_slot.mine().demand.group).used;
}

Size Ledger::allocated() const {
  const std::lock_guard lock(mutex_);
  return resident() + count(Kind::managed);
}

Size Ledger::untracked() const {
  const std::lock_guard lock(mutex_);
  return count(Kind::untracked);
}

Size Ledger::on_gpu() const {
  const std::lock_guard lock(mutex_);
  return resident() + count(Kind::context) + count(Kind::untracked);
}

void Ledger::publish() {
  const std::lock_guard lock(mutex_);
  settle();
}

Size Ledger::spilled() const { return std::accumulate(spilled_.begin(), spilled_.end(), Size{0}); }

Size Ledger::resident() const {
  const Size movable = excess(count(Kind::plain) + count(Kind::mapped), spilled());
  return movable + count(Kind::arrays) + count(Kind::pools) + count(Kind::graphs);
}

void Ledger::settle() {
  count(Kind::untracked) = std::max<std::int64_t>(0, static_cast<std::int64_t>(slack_ + local_) + correction_);
  const Size total = std::accumulate(kinds_.begin(), kinds_.end(), Size{0});
  update(used_, total);
  peak_ = std::max(peak_, total);
  board::Memory& shared = member_.own_slot().mine().memory;
  for (std::size_t kind = 0; kind < kinds_.size(); ++kind)
    update(shared.kinds[kind], excess(kinds_[kind], spilled_[kind]));
  update(shared.peak, peak_);
  has_allocated_ = has_allocated_ || resident() != 0;
  if (has_allocated_ && shared.has_allocated.load() == 0) shared.has_allocated = 1;
  update(shared.limit, limit());
  update(shared.quota, quota());
  update(shared.spilled, spilled());
  update(shared.used, excess(total, spilled()));
  update(shared.pending, pending_);  // after `used`: see read_group
}

}  // namespace cugate::ledger
