// Keeps NVML calls that the program has not asked for apart from its fork() and exit(): a child would inherit NVML's
// locks, and exit runs NVML's destructors. Both wait for such a call, and say so if a second was not enough.
// Any thread may call these.
#pragma once

#include "shim/base/call_barrier.hpp"

namespace cugate::ledger {

// The call may be made while the pass lives. It is empty while the program forks or exits.
base::CallBarrier::Pass begin_background_nvml();
// At exit.
void end_background_nvml();

}  // namespace cugate::ledger
