// A context's limits. Only the stack takes memory.
#include "tools/sim/core/memory.hpp"

namespace cugate::sim {

void resize_stack(Context& context, size_t bytes) {
  constexpr size_t threads = size_t{8} * 2048;  // As the device's attributes have it.
  check(bytes <= 512 << 10);
  const size_t beyond_first = bytes - std::min(bytes, Context().limits[CU_LIMIT_STACK_SIZE]);
  if (!context.stacks) context.stacks = std::make_shared<Charge>(context.gpu, 0);
  context.stacks->resize(beyond_first * threads);
  context.limits[CU_LIMIT_STACK_SIZE] = bytes;
}

SIM_API(cuCtxGetLimit, size_t* value, CUlimit which) {
  const Context& context = current_context();
  check(which < context.limits.size(), CUDA_ERROR_UNSUPPORTED_LIMIT);
  need(value) = context.limits[which];
}

SIM_API(cuCtxSetLimit, CUlimit which, size_t value) {
  Context& context = current_context();
  check(which < context.limits.size(), CUDA_ERROR_UNSUPPORTED_LIMIT);
  if (which == CU_LIMIT_STACK_SIZE) return resize_stack(context, value);
  context.limits[which] = value;
}

}  // namespace cugate::sim
