// Every way to launch a kernel or a host function.
#include <algorithm>
#include <cstring>
#include "tools/sim/core/capture.hpp"
#include "tools/sim/core/engine.hpp"
#include "tools/sim/core/memory.hpp"

namespace cugate::sim {
namespace {

// The size of each parameter that a behaviour reads.
std::array<size_t, 3> parameter_sizes(Behaviour behaviour) {
  if (behaviour == Behaviour::add) return {8, 4, 4};
  if (behaviour == Behaviour::probe || behaviour == Behaviour::occupy) return {8, 8};
  if (behaviour == Behaviour::nonzero) return {8, 8, 8};
  return {behaviour == Behaviour::nothing ? 0UL : 8UL};
}

const char* packed_parameters(void** extra) {
  for (; extra && *extra != CU_LAUNCH_PARAM_END; extra += 2) {
    if (*extra == CU_LAUNCH_PARAM_BUFFER_POINTER) return static_cast<const char*>(extra[1]);
  }
  return nullptr;
}

Arguments read_arguments(Behaviour behaviour, void** parameters, void** extra) {
  check(!parameters || !extra);
  const char* const packed = packed_parameters(extra);
  const auto sizes = parameter_sizes(behaviour);
  Arguments arguments{};
  for (size_t i = 0, offset = 0; i < sizes.size() && sizes[i]; offset += sizes[i++]) {
    const void* const value = parameters ? parameters[i] : packed ? packed + offset : nullptr;
    if (!value) refuse(CUDA_ERROR_INVALID_VALUE);
    std::memcpy(&arguments[i], value, sizes[i]);
  }
  return arguments;
}

void launch(const StreamPtr& stream, Kernel kernel) {
  // Loading a kernel waits for a paused stream.
  if (!kernel.function->loaded) wait_until([&] { return !is_paused(*stream->context); });
  check(!stream->orphaned, CUDA_ERROR_CONTEXT_IS_DESTROYED);
  constexpr size_t deep_stack = 32 << 10;
  if (kernel.function->name.starts_with("deep") && stream->context->limits[CU_LIMIT_STACK_SIZE] < deep_stack)
    resize_stack(*stream->context, deep_stack);
  kernel.function->loaded = true;
  submit(stream, std::move(kernel));
}

// Returns the event that the attribute asks to record, if any.
CUevent apply(CUlaunchAttribute& attribute, Kernel& kernel, const Stream& stream) {
  const CUlaunchAttributeValue& value = attribute.value;
  switch (attribute.id) {
    case CU_LAUNCH_ATTRIBUTE_PRIORITY:
      kernel.priority = value.priority;
      return nullptr;
    case CU_LAUNCH_ATTRIBUTE_COOPERATIVE:
      kernel.cooperative = value.cooperative;
      return nullptr;
    case CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION:
      kernel.programmatic = value.programmaticStreamSerializationAllowed;
      return nullptr;
    case CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE:
      kernel.device_updatable = value.deviceUpdatableKernelNode.deviceUpdatable;
      check(stream.capture || !kernel.device_updatable);
      return nullptr;
    case CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT:
      return value.programmaticEvent.event;
    case CU_LAUNCH_ATTRIBUTE_LAUNCH_COMPLETION_EVENT:
      return value.launchCompletionEvent.event;
    default:
      return nullptr;
  }
}

void launch_legacy(CUfunction function, int width, int height, CUstream handle) {
  const StreamPtr stream = resolve(handle);
  void* extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &find<Function>(function)->legacy_arguments, CU_LAUNCH_PARAM_END};
  check(width > 0 && height > 0);
  const std::array<unsigned, 7> shape{static_cast<unsigned>(width), static_cast<unsigned>(height), 1, 1, 1, 1, 0};
  launch(stream, make_kernel(function, *stream->context, shape, nullptr, extra));
}

struct StreamCallback {
  CUstreamCallback function;
  CUstream stream;
  void* data;
};

}  // namespace

Kernel make_kernel(const void* handle, Context& context, const std::array<unsigned, 7>& shape, void** parameters,
                   void** extra) {
  auto function = find<Function>(handle);
  if (!function->context) function = instance_in(*function, context);
  check(function->context == &context, CUDA_ERROR_INVALID_HANDLE);
  check(std::count(shape.begin(), shape.end() - 1, 0) == 0 && uint64_t{shape[3]} * shape[4] * shape[5] <= 1024);
  const Arguments arguments = read_arguments(function->behaviour, parameters, extra);
  return {std::move(function), shape, arguments};
}

SIM_STREAM_API(cuLaunchKernel, CUfunction function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,
               unsigned bz, unsigned shared, CUstream handle, void** parameters, void** extra) {
  const StreamPtr stream = resolve(handle);
  launch(stream, make_kernel(function, *stream->context, {gx, gy, gz, bx, by, bz, shared}, parameters, extra));
}

SIM_STREAM_API(cuLaunchCooperativeKernel, CUfunction function, unsigned gx, unsigned gy, unsigned gz, unsigned bx,
               unsigned by, unsigned bz, unsigned shared, CUstream handle, void** parameters) {
  const StreamPtr stream = resolve(handle);
  Kernel kernel = make_kernel(function, *stream->context, {gx, gy, gz, bx, by, bz, shared}, parameters, nullptr);
  kernel.cooperative = true;
  launch(stream, std::move(kernel));
}

SIM_STREAM_API(cuLaunchKernelEx, const CUlaunchConfig* config, CUfunction function, void** parameters, void** extra) {
  const CUlaunchConfig& c = need(config);
  check(c.attrs || c.numAttrs == 0);
  const StreamPtr stream = resolve(c.hStream);
  Kernel kernel = make_kernel(function, *stream->context, shape_of(c), parameters, extra);
  std::vector<std::shared_ptr<Event>> events;
  for (CUlaunchAttribute& attribute : std::span(c.attrs, c.numAttrs)) {
    if (CUevent event = apply(attribute, kernel, *stream)) events.push_back(find<Event>(event));
  }
  launch(stream, std::move(kernel));
  for (const auto& event : events) record(stream, event);
}

SIM_API(cuLaunchCooperativeKernelMultiDevice, CUDA_LAUNCH_PARAMS* launches, unsigned count, unsigned flags) {
  check(launches && count > 0 && flags <= 3);
  std::vector<std::pair<StreamPtr, Kernel>> checked;
  uint32_t gpus = 0;
  for (const CUDA_LAUNCH_PARAMS& each : std::span(launches, count)) {
    const StreamPtr stream = find<Stream>(each.hStream);
    forbid_capture_on(*stream);
    check(!(gpus >> stream->context->gpu & 1), CUDA_ERROR_INVALID_DEVICE);
    gpus |= 1U << stream->context->gpu;
    checked.emplace_back(
        stream, make_kernel(each.function, usable(*stream->context), shape_of(each), each.kernelParams, nullptr));
  }
  for (auto& [stream, kernel] : checked) launch(stream, std::move(kernel));
}

SIM_API(cuLaunch, CUfunction function) { launch_legacy(function, 1, 1, nullptr); }
SIM_API(cuLaunchGrid, CUfunction function, int width, int height) { launch_legacy(function, width, height, nullptr); }
SIM_EXPORT(cuLaunchGridAsync, launch_legacy, true);

SIM_STREAM_API(cuLaunchHostFunc, CUstream stream, CUhostFn function, void* data) {
  check(function != nullptr);
  submit(resolve(stream), HostCall{function, data});
}

SIM_STREAM_API(cuStreamAddCallback, CUstream handle, CUstreamCallback function, void* data, unsigned flags) {
  const StreamPtr stream = resolve(handle);
  check(function && flags == 0);
  forbid_capture_on(*stream);
  const auto callback = std::make_shared<StreamCallback>(StreamCallback{function, handle, data});
  const CUhostFn call = [](void* pointer) {
    const auto& called = *static_cast<StreamCallback*>(pointer);
    called.function(called.stream, CUDA_SUCCESS, called.data);
  };
  submit(stream, HostCall{call, callback.get()});
  push(stream, Chore([kept = callback] {}));
}

}  // namespace cugate::sim
