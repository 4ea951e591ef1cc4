#include "shim/spill/residency.hpp"

#include <thread>

namespace cugate::spill {

using namespace std::chrono_literals;

void Residency::earn(Duration cost) {
  const std::lock_guard lock(mutex_);
  busy_at_ = base::now();
  cost_ = until_ > busy_at_ ? std::max(cost, cost_) : cost;
  until_ = std::max(until_, busy_at_ + residency_for(cost));
  site_.own_slot().mine().memory.resident_until = until_;
  earned_.notify_one();
}

void Residency::lose(bool interrupted) {
  const std::lock_guard lock(mutex_);
  patient_ = interrupted;
  site_.own_slot().mine().memory.resident_until = until_ = Time{};
}

void Residency::await_end(Time deadline) const {
  for (;; std::this_thread::sleep_for(500us)) {
    const auto [me, others] = ledger::snapshot_peers(site_.own_slot());
    if (std::min(me.resident_until, deadline) <= base::now()) return;
    const auto outranks = [priority = me.priority](const ledger::Peer& peer) {
      return peer.needs_memory_now() && peer.priority > priority;
    };
    if (std::any_of(others.begin(), others.end(), outranks)) return;
  }
}

void Residency::watch() {
  const driver::RelaxedCapture relaxed;
  for (std::uint64_t seen = 0;;) {
    std::unique_lock lock(mutex_);
    earned_.wait(lock, [&] { return until_ > base::now(); });
    const Duration grace = patient_ ? std::clamp<Duration>(cost_, 20ms, 1s) : 2ms;
    lock.unlock();
    std::this_thread::sleep_for(grace / 4);
    const std::uint64_t serial = barrier_.serial();
    const bool busy = serial != std::exchange(seen, serial) || !barrier_.is_empty() || barrier_.is_closed() ||
                      site_.gate.trackers().any_unfinished();
    lock.lock();
    if (busy) busy_at_ = base::now();
    site_.own_slot().mine().memory.resident_until = base::now() - busy_at_ < grace ? until_ : Time{};
  }
}

}  // namespace cugate::spill
