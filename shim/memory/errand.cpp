#include "shim/memory/errand.hpp"

#include <future>

#include "shim/base/thread.hpp"

namespace cugate::memory {
namespace {

thread_local Conduct* current = nullptr;
constinit std::atomic<bool> abandoned{false};

// The thread ends with its errand, so nothing is put back: the driver may be gone by then.
void prepare_thread(const Site& site) {
  const contexts::Contexts::Pin pin = site.contexts.try_pin();
  if (!pin) return;
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  driver::cuda().cuThreadExchangeStreamCaptureMode(&mode);
  driver::cuda().cuCtxSetCurrent(site.context());
}

}  // namespace

Conduct* conduct_of_this_thread() { return current; }

bool run_errand(const Site& site, Duration limit, std::function<void()> body, const std::function<void()>& undo) {
  const auto done = std::make_shared<std::promise<void>>();
  const std::future<void> finished = done->get_future();
  try {
    base::start_thread("cugate-evictor", [&site, done, body = std::move(body)] {
      static thread_local Conduct conduct;
      current = &conduct;
      prepare_thread(site);
      body();
      done->set_value();
    });
  } catch (const std::system_error&) {
    undo();
    throw;
  }
  const Time deadline = base::now() + limit;
  while (finished.wait_for(std::chrono::milliseconds(20)) != std::future_status::ready && !errands_abandoned()) {
    if (base::now() >= deadline) return false;
  }
  return true;
}

void abandon_errands() { abandoned = true; }

bool errands_abandoned() { return abandoned.load(); }

}  // namespace cugate::memory
