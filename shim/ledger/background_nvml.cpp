#include "shim/ledger/background_nvml.hpp"
#include "shim/base/fork_handler.hpp"
#include "shim/base/message.hpp"

namespace cugate::ledger {

namespace {

constinit base::CallBarrier background_calls;

void close_and_wait() {
  background_calls.close();
  if (!background_calls.wait_until_empty(base::now() + std::chrono::seconds(1)))
    base::tell_user("NVML has not answered in 1 s; the program's fork or exit goes on without waiting for it");
}

constinit base::ForkHandler around_fork{close_and_wait, [] { background_calls.open(); },
                                        [] { background_calls.reset(); }};

}  // namespace

base::CallBarrier::Pass begin_background_nvml() {
  around_fork.install();
  return background_calls.try_enter();
}

void end_background_nvml() { close_and_wait(); }

}  // namespace cugate::ledger
