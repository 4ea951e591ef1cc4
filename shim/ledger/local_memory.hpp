// The memory that the driver sets aside for the stacks of a GPU's threads. Any thread.
//
// Every thread that the GPU can hold gets one, so 32 KiB each come to 8 GiB on an H100. The stack grows when the
// program sets CU_LIMIT_STACK_SIZE, and when it launches a kernel that needs more.
#pragma once

#include "shim/contexts/contexts.hpp"
#include "shim/ledger/policy.hpp"

namespace cugate::ledger {

// What stacks of this size take beyond those of a new context, which count as part of it.
Size local_memory(CUdevice device, Size stack);
// The same for the stacks that the process has on a GPU now. Under a pin.
Size local_memory(CUdevice device, const contexts::Contexts& contexts);

// Of the current context. 0 if the driver does not say.
Size context_limit(CUlimit which);

}  // namespace cugate::ledger
