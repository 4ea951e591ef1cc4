// Keeps NVML calls that the program has not asked for apart from its fork() and exit(): a child would inherit NVML's
// locks, and exit runs NVML's destructors. Both wait for such a call, and say so if a second was not enough.
// Any thread may call these.
#pragma once

#include "shim/base/call_barrier.hpp"
#include "shim/base/fork_handler.hpp"
#include "shim/base/message.hpp"

namespace cugate::ledger {

inline constinit base::CallBarrier background_nvml;

// At a fork or at exit.
inline void end_background_nvml() {
  background_nvml.close();
  if (!background_nvml.wait_until_empty(base::now() + std::chrono::seconds(1)))
    base::tell_user("NVML has not answered in 1 s; the program's fork or exit goes on without waiting for it");
}

// The call may be made while the pass lives. It is empty while the program forks or exits.
inline base::CallBarrier::Pass begin_background_nvml() {
  static constinit base::ForkHandler around_fork{end_background_nvml, [] { background_nvml.open(); },
                                                 [] { background_nvml.reset(); }};
  around_fork.install();
  return background_nvml.try_enter();
}

}  // namespace cugate::ledger
