#include "shim/evict/evictor_thread.hpp"

#include <future>

#include "shim/base/thread.hpp"

namespace cugate::evict {
namespace {

thread_local EvictorThread* current = nullptr;
constinit std::atomic<bool> abandoned{false};

// The thread ends with its errand, so nothing is put back: the driver may be gone by then.
void prepare_thread(const ledger::Site& site) {
  const contexts::Contexts::Pin pin = site.contexts.try_pin();
  if (!pin) return;
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  driver::cuda().cuThreadExchangeStreamCaptureMode(&mode);
  driver::cuda().cuCtxSetCurrent(site.context());
}

}  // namespace

EvictorThread* this_evictor_thread() { return current; }

bool run_on_evictor_thread(const ledger::Site& site, Duration limit, std::function<void()> body,
                           const std::function<void()>& undo) {
  const auto done = std::make_shared<std::promise<void>>();
  const std::future<void> finished = done->get_future();
  try {
    base::start_thread("cugate-evictor", [&site, done, body = std::move(body)] {
      static thread_local EvictorThread thread;
      current = &thread;
      prepare_thread(site);
      body();
      done->set_value();
    });
  } catch (const std::system_error&) {
    undo();
    throw;
  }
  const Time deadline = base::now() + limit;
  while (finished.wait_for(std::chrono::milliseconds(20)) != std::future_status::ready &&
         !evictor_threads_abandoned()) {
    if (base::now() >= deadline) return false;
  }
  return true;
}

void abandon_evictor_threads() { abandoned = true; }

bool evictor_threads_abandoned() { return abandoned.load(); }

}  // namespace cugate::evict
