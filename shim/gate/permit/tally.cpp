#include "shim/gate/permit/tally.hpp"

#include <algorithm>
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

Times Tally::update() {
  const std::lock_guard lock(mutex_);
  const board::Seat& seat = arbiter_.seat();
  if (std::exchange(seat_, &seat) != &seat) running_us_ = paused_us_ = 0;
  const board::Glance seen = arbiter_.glance();
  if (seen.turn.generation == 0) return times_;
  const auto since_decision = static_cast<std::uint32_t>((board::now() - seen.summary.at).count());
  times_.running += advance(running_us_, seen.turn.running_us + (uses_gpu(seen.turn.status) ? since_decision : 0));
  const Duration paused = advance(paused_us_, seen.turn.paused_us + (is_paused(seen.turn.status) ? since_decision : 0));
  times_.paused += paused;
  if (paused > Duration::zero()) blame(seat, seen.turn.behind, paused);
  return times_;
}

void Tally::blame(const board::Seat& seat, std::size_t slot, Duration time) {
  if (slot == seat.index()) {
    times_.throttled += time;
    return;
  }
  const board::Identity& identity = seat.layout().slots[slot].tenancy.identity;
  Blocker blocker{identity.pid.load(), identity.name.load(), identity.label.load(), time};
  const auto known = std::find_if(blockers_.begin(), blockers_.end(), [&](const Blocker& other) {
    return other.pid == blocker.pid && other.label == blocker.label;
  });
  if (known == blockers_.end()) {
    blockers_.push_back(std::move(blocker));
  } else {
    known->time += time;
  }
}

void Tally::add(Duration busy, GpuTime gpu) {
  const std::lock_guard lock(mutex_);
  times_.busy += busy;
  times_.gpu += gpu;
}

std::vector<Blocker> Tally::take_blockers() {
  const std::lock_guard lock(mutex_);
  std::sort(blockers_.begin(), blockers_.end(), [](const Blocker& a, const Blocker& b) { return a.time > b.time; });
  return std::exchange(blockers_, {});
}

}  // namespace cugate::gate
