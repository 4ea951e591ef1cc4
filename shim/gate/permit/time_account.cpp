#include "shim/gate/permit/time_account.hpp"

#include <utility>

namespace cugate::gate {
namespace {

// A total can step back a little, when a decision is dated just before the last reading.
Duration advance(std::uint32_t& last, std::uint32_t total) {
  const auto step = static_cast<std::int32_t>(total - last);
  if (step <= 0) return {};
  last = total;
  return Duration(step);
}

}  // namespace

Times TimeAccount::update() {
  const std::lock_guard lock(mutex_);
  const board::OwnSlot& own_slot = arbiter_.own_slot();
  if (std::exchange(own_slot_, &own_slot) != &own_slot) running_us_ = paused_us_ = 0;
  const board::TurnView seen = arbiter_.read_turn();
  if (seen.turn.generation == 0) return times_;
  const auto since_decision = static_cast<std::uint32_t>((base::now() - seen.summary.at).count());
  times_.running += advance(running_us_, seen.turn.running_us + (uses_gpu(seen.turn.status) ? since_decision : 0));
  const Duration paused = advance(paused_us_, seen.turn.paused_us + (is_paused(seen.turn.status) ? since_decision : 0));
  times_.paused += paused;
  if (paused > Duration::zero()) blame(own_slot, seen.turn.behind, paused);
  return times_;
}

void TimeAccount::blame(const board::OwnSlot& own_slot, std::size_t slot, Duration time) {
  if (slot == own_slot.index()) {
    times_.throttled += time;
    return;
  }
  const board::Identity& identity = own_slot.layout().slots[slot].tenancy.identity;
  const Blocker blocker{identity.pid.load(), identity.name.load(), identity.label.load(), {}};
  const auto known = std::find_if(blockers_.begin(), blockers_.end(), [&](const Blocker& other) {
    return other.pid == blocker.pid && other.label == blocker.label;
  });
  (known != blockers_.end() ? *known : blockers_.emplace_back(blocker)).time += time;
}

void TimeAccount::add(Duration busy, GpuTime gpu) {
  const std::lock_guard lock(mutex_);
  times_.busy += busy;
  times_.gpu += gpu;
}

std::vector<Blocker> TimeAccount::take_blockers() {
  const std::lock_guard lock(mutex_);
  std::sort(blockers_.begin(), blockers_.end(), [](const Blocker& a, const Blocker& b) { return a.time > b.time; });
  return std::exchange(blockers_, {});
}

}  // namespace cugate::gate
