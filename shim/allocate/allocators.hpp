// What a handler needs to find the Allocator of the GPU that a call concerns, and to note what the call has allocated.
// There is one in a process. Any thread may use it.
#pragma once

#include <functional>
#include "shim/allocate/allocator.hpp"

namespace cugate::allocate {

struct Allocators {
  contexts::Contexts& contexts;
  const contexts::Captures& captures;
  ledger::AllocationTable& table;
  // Null for a GPU that is not managed. With `join`, the process joins its board if need be, which may throw.
  std::function<Allocator*(CUdevice device, bool join)> find;

  Allocator* on(std::optional<CUdevice> device) const { return device ? find(*device, true) : nullptr; }
};

}  // namespace cugate::allocate
