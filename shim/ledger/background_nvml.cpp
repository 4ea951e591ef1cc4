#include "shim/ledger/background_nvml.hpp"

#include <pthread.h>

#include <atomic>
#include <thread>

#include "shim/base/clock.hpp"

namespace cugate::ledger {
namespace {

using namespace std::chrono_literals;

// Each side raises its own and then reads the other's, so one of them sees the other.
constinit std::atomic<int> calls{0}, bars{0};

void bar() {
  ++bars;
  const base::Time deadline = base::now() + 1s;
  while (calls.load() != 0 && base::now() < deadline) std::this_thread::sleep_for(200us);
}

bool begin() {
  static constinit std::atomic<bool> prepared{false};
  const auto in_parent = [] { --bars; };
  const auto in_child = [] { calls = bars = 0; };
  if (!prepared.exchange(true)) pthread_atfork(bar, in_parent, in_child);
  ++calls;
  return bars.load() == 0;
}

}  // namespace

BackgroundNvmlCall::BackgroundNvmlCall() : allowed_(begin()) {}

BackgroundNvmlCall::~BackgroundNvmlCall() { --calls; }

void BackgroundNvmlCall::close() { bar(); }

}  // namespace cugate::ledger
