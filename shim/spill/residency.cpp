#include "shim/spill/residency.hpp"
#include "shim/driver/guards.hpp"
#include "shim/spill/policy.hpp"

namespace cugate::spill {

void Residency::earn(Duration cost) {
  const std::lock_guard lock(mutex_);
  busy_at_ = base::now();
  const bool renewed = until_ > busy_at_;
  cost_ = renewed ? std::max(cost, cost_) : cost;
  until_ = std::max(until_, busy_at_ + residency_for(cost, std::exchange(last_cost_, cost)));
  gpu_.mine().resident_until = joint_.until = until_;
  if (!renewed) gpu_.wake_memory_thread();
}

void Residency::lose(bool interrupted) {
  const std::lock_guard lock(mutex_);
  patient_ = interrupted;
  gpu_.mine().resident_until = until_ = Time{};
}

void Residency::await_end(Time deadline) const {
  const auto has_ended = [&] {
    const auto [me, others] = gpu_.peers();
    const auto outranks = [priority = me.priority](const ledger::Peer& peer) {
      return peer.needs_memory_now() && peer.priority > priority;
    };
    return me.resident_until <= base::now() || std::any_of(others.begin(), others.end(), outranks);
  };
  std::ignore = base::wait_until(deadline, has_ended, {500us, 500us});  // the deadline ends a residency too
}

Duration Residency::refresh() {
  std::unique_lock lock(mutex_);
  if (until_ <= base::now()) return base::forever;
  lock.unlock();
  const driver::RelaxedCapture relaxed;
  const std::uint64_t serial = barrier_.serial();
  const bool busy = serial != std::exchange(serial_seen_, serial) || !barrier_.is_empty() || barrier_.is_closed() ||
                    !activity_.restores().is_empty() || activity_.any_kernel_unfinished();
  lock.lock();
  if (until_ > base::now()) until_ = std::max(until_, joint_.until.load());
  const Duration grace = patient_ ? std::clamp<Duration>(cost_, 20ms, 1s) : 2ms;
  if (busy) busy_at_ = base::now();
  gpu_.mine().resident_until = base::now() - busy_at_ < grace ? until_ : Time{};
  return grace / 4;
}

}  // namespace cugate::spill
