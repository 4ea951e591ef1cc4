#include "shim/gate/policy/min_share.hpp"

namespace cugate::gate {

using namespace std::chrono_literals;

namespace {

// The slot's part of what its user may have. The process in `asker` counts as active.
std::uint32_t allowed_min_share(const Snapshot& snapshot, std::size_t slot, std::size_t asker, Time now) {
  const Member& member = snapshot.members[slot];
  std::uint32_t sum = 0;
  for (std::size_t i = 0; member.min_share != 0 && i < snapshot.count; ++i) {
    const Member& other = snapshot.members[i];
    if (other.user == member.user && (i == asker || other.was_active(now - 2s))) sum += other.min_share;
  }
  return sum <= member.user_min_share ? member.min_share : member.min_share * member.user_min_share / sum;
}

}  // namespace

std::uint32_t scaled_min_share(const Snapshot& snapshot, std::size_t slot, Time now) noexcept {
  constexpr std::uint32_t most_together = 900;
  std::uint32_t sum = 0;
  for (std::size_t i = 0; i < snapshot.count; ++i) {
    if (i == slot || snapshot.members[i].was_active(now - 2s)) sum += allowed_min_share(snapshot, i, slot, now);
  }
  const std::uint32_t own = allowed_min_share(snapshot, slot, slot, now);
  return sum <= most_together ? own : own * most_together / sum;
}

bool MinShareAccount::add(const Sample& sample, std::uint32_t share, Duration quantum) {
  const auto part = [&](GpuTime time) { return time * share / whole_share; };
  // Time in which nobody was in its way counts in full, or a job that leaves the GPU idle would be owed turns for ever.
  GpuTime had = sample.running;
  if (sample.beside_higher || (owed_ && sample.saturates)) {
    // Whatever its kernels are thought to take, owed turns are at most twice the share, and never all the time.
    had = std::max(sample.received, owed_ ? had * std::max(share, 475U) / 950 : GpuTime::zero());
  }
  const GpuTime turn = std::min<GpuTime>(quantum, 100ms);
  // The surplus lets a higher priority have a burst of this length undisturbed.
  const GpuTime greatest_surplus = part(250ms);
  surplus_ = std::clamp(surplus_ + had - part(sample.running + sample.paused), -4 * turn, greatest_surplus);
  owed_ = share != 0 && surplus_ < (owed_ ? GpuTime::zero() : part(turn) - turn);
  return owed_;
}

}  // namespace cugate::gate
