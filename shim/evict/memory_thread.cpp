#include "shim/evict/memory_thread.hpp"
#include "shim/evict/registry.hpp"
#include "shim/ledger/background_nvml.hpp"

namespace cugate::evict {

void MemoryThread::start() {
  ledger::renew_claims(gpu_.slot());
  base::start_thread("cugate-memory", [this] { run(); });
}

// A launch cannot be refused for what it takes, since the driver says so only afterwards.
void MemoryThread::report_untracked_excess() {
  const Size limit = ledger_.limit(), used = ledger_.group_used(), untracked = ledger_.untracked();
  if (limit == 0 || used <= limit + limit / 20 || excess(used, untracked) > limit) return;
  if (std::exchange(told_of_excess_, true)) return;
  gpu_.tell_once("the process is " + ledger::size_text(used - limit) + " past its memory_limit on " + gpu_.device.name +
                 ", since the driver has taken " + ledger::size_text(untracked) +
                 " for its kernels' stacks, heap and code; its allocations fail until it is back under the limit, so "
                 "raise that, or give its kernels less local memory");
}

// A callback is due within 250 ms of another program's allocation.
Duration MemoryThread::check_interval() { return has_evictors() ? 200ms : 250ms; }

void MemoryThread::periodic_check() {
  const std::unique_lock lock(stepping_, std::try_to_lock);
  if (!lock) return;
  const std::optional<Size> before = used_at_step_;
  step();
  const bool pools_may_differ = pools_.any() && used_at_step_ != before;
  const bool board_replaced = futex_ != &gpu_.slot().mine().wakeups.memory;
  if (futex_ != nullptr && (threshold_.leading() || pools_may_differ || board_replaced || measure_due()))
    futex_->wake();
}

void MemoryThread::run() {
  for (;;) {
    base::Futex& futex = gpu_.slot().mine().wakeups.memory;
    const std::uint32_t ticket = futex.ticket();
    std::unique_lock lock(stepping_);
    futex_ = &futex;
    step();
    const bool leading = used_at_step_ && threshold_.leading();
    const std::optional<Reading> reading = leading ? std::nullopt : measure_due();
    if (reading) measure_at_ = base::now() + (ledger_.limit() != 0 ? 100ms : 1s);
    lock.unlock();

    probe_.refresh_pools();
    const auto measure = [&](const base::CallBarrier::Pass& allowed) { return allowed && probe_.measure(); };
    if (reading && measure(ledger::begin_background_nvml())) {
      const std::lock_guard relock(stepping_);
      measured_ = reading;
    }
    if (reading) report_untracked_excess();
    const Time next_step = base::now() + (leading ? Duration(2ms) : 1h);
    do {
      futex.wait(ticket, std::clamp(next_step - base::now(), Duration::zero(), list_.refresh()));
    } while (futex.ticket() == ticket && base::now() < next_step);
  }
}

void MemoryThread::step() {
  ledger_.publish();
  reserve_.publish();
  ledger::renew_claims(gpu_.slot());

  const std::optional<Usage> gpu = probe_.poll();
  used_at_step_ = gpu ? std::optional(gpu->used) : std::nullopt;
  scheduler_.step(gpu_.settings(), gpu);
  if (gpu) threshold_.step(*gpu);
}

std::optional<MemoryThread::Reading> MemoryThread::measure_due() const {
  if (!used_at_step_ || (ledger_.bound() == 0 && gpu_.mine().reserve == 0)) return std::nullopt;
  const Reading reading(*used_at_step_, ledger_.mark());
  return base::now() >= measure_at_ && reading != measured_ ? std::optional(reading) : std::nullopt;
}

}  // namespace cugate::evict
