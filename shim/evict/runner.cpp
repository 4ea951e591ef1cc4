#include "shim/evict/runner.hpp"
#include "config/units.hpp"
#include "shim/driver/guards.hpp"
#include "shim/ledger/evictor_thread.hpp"

namespace cugate::evict {
namespace {

// A body that has run for this long beside a thread that waits for memory may be waiting for that thread.
constexpr Duration longest_beside_waiter = 250ms;

}  // namespace

std::string overran(Duration limit) {
  return " has not returned in " + config::format_duration(limit) + " (half of oom_wait)";
}

// The thread ends with its body, so nothing is put back: the driver may be gone by then.
void Runner::prepare_thread() {
  static thread_local ledger::EvictorThread state;
  ledger::this_evictor_thread = &state;
  const contexts::Contexts::Pin pin = contexts_.try_pin();
  if (!pin) return;
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  driver::cuda().cuThreadExchangeStreamCaptureMode(&mode);
  driver::cuda().cuCtxSetCurrent(contexts_.first_on(gpu_.device.ordinal));
}

bool Runner::run(const std::string& name, const Eviction& eviction, std::function<bool()> body) {
  std::erase_if(left_behind_, [](const auto& each) { return each.second.is_done(); });
  if (left_behind_.contains(name)) return false;
  const auto acted = std::make_shared<std::atomic<bool>>(true);
  const base::Job job = base::start_job([this, acted, body = std::move(body)] {
    prepare_thread();
    *acted = body();
  });
  if (!wait_for_job(job, eviction)) gpu_.warn_once(name + overran(eviction.limit) + "; it is left out until it does");
  if (!job.ends_within({})) left_behind_.emplace(name, job);
  return acted->load();
}

bool Runner::wait_for_job(const base::Job& job, const Eviction& eviction) {
  const Time began = base::now();
  Time no_waiter_at = began;
  const auto is_done = [&] { return job.is_done(); };
  const auto is_done_or_blocked = [&] {
    const Time now = base::now();
    if (!queue_.waiting()) no_waiter_at = now;
    return is_done() || now - no_waiter_at >= longest_beside_waiter;
  };
  if (!wait(eviction.limit, is_done_or_blocked, job.recheck(20ms))) return false;
  if (is_done() || is_closed()) return true;
  const Duration left = eviction.limit - (base::now() - began);
  eviction.spill_ahead();
  return wait(left, is_done, job.recheck(20ms));
}

bool Runner::wait(Duration limit, const std::function<bool()>& is_done, const base::Recheck& recheck) {
  const Time deadline = base::now() + limit;
  const auto is_over = [&] { return is_done() || is_closed(); };
  for (Duration interval = 2ms; !base::wait_until(std::min(base::now() + interval, deadline), is_over, recheck);
       interval *= 2) {
    if (base::now() >= deadline) return false;
    if (!is_paused()) continue;
    const driver::RelaxedCapture relaxed;
    // The pause could keep a launch waiting for as long.
    const Quiescence quiescence(launch_hold_, gate_.rules().max_wait,
                                [&] { return is_over() || base::now() >= deadline; });
  }
  return true;
}

bool Runner::is_paused() {
  const Duration before = gate_.time_account().update().paused;
  base::sleep(100us);
  return gate_.time_account().update().paused != before;
}

}  // namespace cugate::evict
