#include "shim/ledger/local_memory.hpp"

#include <algorithm>

#include "shim/driver/guards.hpp"
#include "shim/ledger/peers.hpp"

namespace cugate::ledger {
namespace {

constexpr Size first_stack = 1024;

Size device_figure(CUdevice device, CUdevice_attribute which) {
  int value = 0;
  driver::cuda().cuDeviceGetAttribute(&value, which, device);
  return static_cast<Size>(std::max(value, 0));
}

}  // namespace

Size local_memory(CUdevice device, Size stack) {
  if (stack <= first_stack) return 0;
  const Size threads = device_figure(device, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT) *
                       device_figure(device, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR);
  return threads * std::min(stack - first_stack, largest_size / std::max<Size>(threads, 1));
}

Size local_memory(CUdevice device, const contexts::Contexts& contexts) {
  Size sum = 0;
  for (const contexts::Context& context : contexts.on_device(device)) {
    if (const driver::CurrentContext current(context.handle); current)
      sum += local_memory(device, context_limit(CU_LIMIT_STACK_SIZE));
  }
  return sum;
}

Size context_limit(CUlimit which) {
  const driver::RelaxedCapture relaxed;
  std::size_t value = 0;
  return driver::cuda().cuCtxGetLimit(&value, which) == CUDA_SUCCESS ? value : 0;
}

}  // namespace cugate::ledger
