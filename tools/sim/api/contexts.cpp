// Primary and created contexts, and each thread's stack of them.
#include <algorithm>
#include "tools/sim/core/capture.hpp"
#include "tools/sim/core/channels.hpp"
#include "tools/sim/core/engine.hpp"
#include "tools/sim/core/memory.hpp"

namespace cugate::sim {
namespace {

Context& primary_of(CUdevice device) {
  gpu_of(device);
  return *driver().contexts[device];
}

void activate(Context& context) {
  const Machine& machine = driver().machine;
  check(machine.charge(context.gpu, machine.environment().context), CUDA_ERROR_OUT_OF_MEMORY);
  ++machine.self().gpus[context.gpu].contexts;
  context.active = true;
  context.id = ++driver().last_id;
  context.legacy = create_stream(context, 0, 0);
  open_channels(context);
  start_engine();
}

void release_resources(Context& context) {
  abandon_captures(context);
  for (const StreamPtr& stream : context.streams) stream->orphaned = true;
  for (const auto& [handle, object] : driver().objects) object->orphaned |= object->context == &context;
  std::vector<CUdeviceptr> owned;
  for (const auto& [base, region] : address_space().regions) {
    if (region.context == &context) owned.push_back(base);
  }
  for (const CUdeviceptr base : owned) remove_region(base);
  for (const auto& other : driver().contexts) std::erase(other->peers, &context);
  context.streams.clear();
  context.per_thread.clear();
  context.peers.clear();
  context.legacy = nullptr;
  context.limits = Context().limits;
  context.stacks = nullptr;
}

// Like the real driver, this first waits for the work in the context.
void deactivate(Context& context) {
  drain(context);
  if (!context.active) return;
  context.active = false;
  context.fault = CUDA_SUCCESS;
  release_resources(context);
  close_channels(context);
  const Machine& machine = driver().machine;
  machine.refund(context.gpu, machine.environment().context);
  --machine.self().gpus[context.gpu].contexts;
}

void push_context(Context& context) {
  Thread& thread = this_thread();
  check(thread.depth < thread.stack.size(), CUDA_ERROR_OUT_OF_MEMORY);
  thread.stack[thread.depth++] = &context;
}

// A primary context may be made current while it is not active.
Context& selectable(CUcontext handle) {
  Context& context = known_context(handle);
  check(context.active || context.primary, CUDA_ERROR_INVALID_CONTEXT);
  return context;
}

// Asking about a context works even after a fault.
Context& described(CUcontext handle) {
  Context* const context = handle ? &known_context(handle) : top_context();
  if (!context) refuse(CUDA_ERROR_INVALID_CONTEXT);
  check(context->active, CUDA_ERROR_CONTEXT_IS_DESTROYED);
  return *context;
}

void synchronise(CUcontext handle) {
  Context& context = context_or_current(handle);
  forbid_capture_in(context);
  forbid_unsafe_call();
  drain(context);
  usable(context);
}

}  // namespace

SIM_API(cuDevicePrimaryCtxRetain, CUcontext* handle, CUdevice device) {
  Context& context = primary_of(device);
  check(handle != nullptr);
  if (!context.active) activate(context);
  ++context.retained;
  *handle = context.handle();
}

SIM_API(cuDevicePrimaryCtxRelease, CUdevice device) {
  Context& context = primary_of(device);
  check(context.retained > 0, CUDA_ERROR_INVALID_CONTEXT);
  if (context.retained == 1) drain(context);
  if (--context.retained == 0) deactivate(context);
}
SIM_ALIAS(cuDevicePrimaryCtxRelease_v2, cuDevicePrimaryCtxRelease);

SIM_API(cuDevicePrimaryCtxReset, CUdevice device) { deactivate(primary_of(device)); }
SIM_ALIAS(cuDevicePrimaryCtxReset_v2, cuDevicePrimaryCtxReset);

SIM_API(cuDevicePrimaryCtxSetFlags, CUdevice device, unsigned flags) {
  check(flags <= CU_CTX_FLAGS_MASK);
  primary_of(device).flags = flags;
}
SIM_ALIAS(cuDevicePrimaryCtxSetFlags_v2, cuDevicePrimaryCtxSetFlags);

SIM_API(cuDevicePrimaryCtxGetState, CUdevice device, unsigned* flags, int* active) {
  need(flags) = primary_of(device).flags;
  need(active) = primary_of(device).active;
}

SIM_API(cuCtxCreate, CUcontext* handle, unsigned flags, CUdevice device) {
  check(handle && flags <= CU_CTX_FLAGS_MASK);
  auto created = std::make_unique<Context>(Context{.device = device, .gpu = gpu_of(device), .flags = flags});
  activate(*created);
  *handle = created->handle();
  push_context(*driver().contexts.emplace_back(std::move(created)));
}
SIM_ALIAS(cuCtxCreate_v2, cuCtxCreate);

SIM_API(cuCtxCreate_v3, CUcontext* handle, CUexecAffinityParam*, int, unsigned flags, CUdevice device) {
  body_cuCtxCreate(handle, flags, device);
}

#if CUDA_VERSION >= 12050
SIM_API(cuCtxCreate_v4, CUcontext* handle, CUctxCreateParams*, unsigned flags, CUdevice device) {
  body_cuCtxCreate(handle, flags, device);
}
#endif

SIM_API(cuCtxDestroy, CUcontext handle) {
  check(handle != nullptr);
  Context& context = selectable(handle);
  check(!context.primary, CUDA_ERROR_INVALID_CONTEXT);
  deactivate(context);
  if (top_context() == &context) --this_thread().depth;
}
SIM_ALIAS(cuCtxDestroy_v2, cuCtxDestroy);
SIM_ALIAS(cuCtxDetach, cuCtxDestroy);

SIM_API(cuCtxPushCurrent, CUcontext handle) {
  check(handle != nullptr);
  push_context(selectable(handle));
}
SIM_ALIAS(cuCtxPushCurrent_v2, cuCtxPushCurrent);

SIM_API(cuCtxPopCurrent, CUcontext* handle) {
  check(top_context() != nullptr, CUDA_ERROR_INVALID_CONTEXT);
  give(handle, top_context()->handle());
  --this_thread().depth;
}
SIM_ALIAS(cuCtxPopCurrent_v2, cuCtxPopCurrent);

SIM_API(cuCtxSetCurrent, CUcontext handle) {
  Context* const context = handle ? &selectable(handle) : nullptr;
  if (top_context()) --this_thread().depth;
  if (context) push_context(*context);
}

SIM_API(cuCtxGetCurrent, CUcontext* handle) { need(handle) = reinterpret_cast<CUcontext>(top_context()); }
SIM_API(cuCtxGetDevice, CUdevice* device) { need(device) = described(nullptr).device; }
SIM_API(cuCtxGetFlags, unsigned* flags) { need(flags) = described(nullptr).flags; }
SIM_API(cuCtxGetId, CUcontext handle, unsigned long long* id) { need(id) = described(handle).id; }
SIM_API(cuCtxSynchronize) { synchronise(nullptr); }

#if CUDA_VERSION >= 13000
SIM_API(cuCtxGetDevice_v2, CUdevice* device, CUcontext handle) { need(device) = described(handle).device; }
SIM_API(cuCtxSynchronize_v2, CUcontext handle) { synchronise(handle); }
#endif

SIM_API(cuCtxGetApiVersion, CUcontext handle, unsigned* version) {
  described(handle);
  need(version) = 3020;
}

SIM_API(cuCtxGetStreamPriorityRange, int* least, int* greatest) {
  current_context();
  give(least, 0);
  give(greatest, greatest_priority);
}

SIM_API(cuCtxEnablePeerAccess, CUcontext handle, unsigned flags) {
  Context& context = current_context();
  Context& peer = usable(known_context(handle));
  check(flags == 0);
  check(peer.gpu != context.gpu, CUDA_ERROR_PEER_ACCESS_UNSUPPORTED);
  check(std::ranges::count(context.peers, &peer) == 0, CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED);
  context.peers.push_back(&peer);
}

SIM_API(cuCtxDisablePeerAccess, CUcontext handle) {
  check(std::erase(current_context().peers, &known_context(handle)) > 0, CUDA_ERROR_PEER_ACCESS_NOT_ENABLED);
}

}  // namespace cugate::sim
