#include "shim/evict/runner.hpp"
#include <algorithm>
#include <system_error>
#include "config/units.hpp"
#include "shim/base/abandonable_thread.hpp"
#include "shim/driver/guards.hpp"
#include "shim/ledger/evictor_thread.hpp"

namespace cugate::evict {

using namespace std::chrono_literals;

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
  driver::cuda().cuCtxSetCurrent(contexts_.first_on(device_));
}

bool Runner::run(const std::string& name, Duration limit, std::function<bool()> body,
                 const std::function<void()>& undo) {
  std::optional<base::AbandonableThread<bool>> thread;
  try {
    thread.emplace("cugate-evictor", [this, body = std::move(body)](const std::atomic<bool>&) {
      prepare_thread();
      return body();
    });
  } catch (const std::system_error&) {
    undo();
    throw;
  }
  const auto is_done = [&] { return thread->is_done(); };
  if (!wait(limit, is_done, thread->recheck(20ms)))
    log_.warn_once(name + overran(limit) + "; it is left out until it does");
  return thread->result_within({}).value_or(true);
}

bool Runner::run_unless_busy(const std::string& name, Duration limit, std::atomic<bool>& busy,
                             std::function<bool()> body) {
  if (busy.exchange(true)) return false;
  const auto guarded = [&busy, body = std::move(body)] {
    const bool acted = body();
    busy = false;
    return acted;
  };
  return run(name, limit, guarded, [&] { busy = false; });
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
