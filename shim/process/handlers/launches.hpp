// Handlers for kernel launches.
#pragma once

#include <list>

#include "shim/contexts/flavour.hpp"
#include "shim/launch/description.hpp"
#include "shim/process/process.hpp"

namespace cugate::process::handlers {

// Null for a launch that needs no permit: it is being captured, or must fail.
inline gate::StreamTracker* tracker_to_gate(Process& process, CUstream stream) {
  return process.captures.may_capture(stream) ? nullptr : process.tracker(stream);
}

template <class Call>
[[gnu::flatten]] CUresult gated(gate::StreamTracker* tracker, const launch::Description& what, Call call) {
  if (tracker == nullptr) return call();
  gate::Launch launch(*tracker, what);
  return launch.result(call());
}

// For the calls that tell the grid at most.
inline launch::Description describe_kernel(CUfunction function, unsigned x = 0, unsigned y = 0, unsigned z = 0) {
  return {launch::Kind::kernel, function, {{x, y, z}}};
}

template <contexts::Flavour F, class Call>
[[gnu::noinline]] CUresult launch_kernel_ex_with_care(Process& process, Call& real, const CUlaunchConfig* config,
                                                      CUfunction function, void** parameters, void** extra) {
  launch::Description what{launch::Kind::kernel,
                           function,
                           {{config->gridDimX, config->gridDimY, config->gridDimZ},
                            {config->blockDimX, config->blockDimY, config->blockDimZ},
                            config->sharedMemBytes}};
  std::optional<int> requested;
  for (const CUlaunchAttribute& attribute : std::span(config->attrs, config->numAttrs)) {
    if (attribute.id == CU_LAUNCH_ATTRIBUTE_PRIORITY) requested = attribute.value.priority;
    if (attribute.id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION &&
        attribute.value.programmaticStreamSerializationAllowed != 0) {
      what.kind = launch::Kind::overlapping_kernel;
    }
  }
  gate::StreamTracker* tracker = tracker_to_gate(process, explicit_stream(config->hStream, F));
  streams::Priorities& priorities = process.priorities;
  const auto priority =
      requested || priorities.has_kernel_rules() ? priorities.for_kernel(function, requested) : requested;
  const auto launch = [&](const CUlaunchConfig* as) {
    return process.tracer.launched(gated(tracker, what, [&] { return real(as, function, parameters, extra); }), what);
  };
  if (priority == requested) return launch(config);
  std::vector<CUlaunchAttribute> attributes;
  const CUlaunchConfig changed = streams::with_priority(*config, *priority, attributes);
  return launch(&changed);
}

// The usual case is kept short, as in launch_kernel.
template <contexts::Flavour F>
constexpr auto launch_kernel_ex = [](Process& process, auto& real, const CUlaunchConfig* config, CUfunction function,
                                     void** parameters, void** extra) __attribute__((always_inline)) {
  const auto launch = [&] { return real(config, function, parameters, extra); };
  if (config == nullptr || (config->numAttrs != 0 && config->attrs == nullptr)) [[unlikely]]
    return launch();
  gate::StreamTracker* tracker = process.plain_tracker(explicit_stream(config->hStream, F));
  const std::span attributes(config->attrs, config->numAttrs);
  if (tracker == nullptr || std::ranges::count(attributes, CU_LAUNCH_ATTRIBUTE_PRIORITY, &CUlaunchAttribute::id) != 0)
      [[unlikely]]
    return launch_kernel_ex_with_care<F>(process, real, config, function, parameters, extra);
  return gate::Launch::plain(*tracker, launch);
};

// `extra` is absent from the cooperative call. A kernel that a rule matches goes through cuLaunchKernelEx instead.
template <contexts::Flavour F, class Call, class... Extra>
[[gnu::noinline]] CUresult launch_kernel_with_care(Process& process, Call& real, CUfunction function, unsigned gx,
                                                   unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz,
                                                   unsigned shared, CUstream stream, void** parameters,
                                                   Extra... extra) {
  const CUstream target = explicit_stream(stream, F);
  gate::StreamTracker* tracker = tracker_to_gate(process, target);
  const bool has_rules = process.priorities.has_kernel_rules() && driver::cuda().cuLaunchKernelEx;
  const auto priority = has_rules ? process.priorities.for_kernel(function, std::nullopt) : std::nullopt;
  const launch::Description what{launch::Kind::kernel, function, {{gx, gy, gz}, {bx, by, bz}, shared}};
  const CUresult result = gated(tracker, what, [&] {
    if (!priority) return real(function, gx, gy, gz, bx, by, bz, shared, stream, parameters, extra...);
    std::array<CUlaunchAttribute, 2> attributes{
        {{.id = CU_LAUNCH_ATTRIBUTE_PRIORITY}, {.id = CU_LAUNCH_ATTRIBUTE_COOPERATIVE}}};
    attributes[0].value.priority = *priority;
    attributes[1].value.cooperative = 1;
    const CUlaunchConfig config{
        gx, gy, gz, bx, by, bz, shared, target, attributes.data(), sizeof...(extra) == 0 ? 2U : 1U};
    return real.answer.emplace(
        driver::cuda().cuLaunchKernelEx(&config, function, parameters, std::array<void**, 1>{extra...}[0]));
  });
  return process.tracer.launched(result, what);
}

// The driver's own code pushes ours out of the instruction cache on every launch, so the usual case is kept short.
template <contexts::Flavour F>
constexpr auto launch_kernel = [](Process& process, auto& real, CUfunction function, unsigned gx, unsigned gy,
                                  unsigned gz, unsigned bx, unsigned by, unsigned bz, unsigned shared, CUstream stream,
                                  void** parameters, auto... extra) __attribute__((always_inline)) {
  gate::StreamTracker* tracker = process.plain_tracker(explicit_stream(stream, F));
  if (tracker == nullptr) [[unlikely]]
    return launch_kernel_with_care<F>(process, real, function, gx, gy, gz, bx, by, bz, shared, stream, parameters,
                                      extra...);
  return gate::Launch::plain(
      *tracker, [&] { return real(function, gx, gy, gz, bx, by, bz, shared, stream, parameters, extra...); });
};

constexpr auto launch_on_default_stream = [](Process& process, auto& real, CUfunction function, auto... grid) {
  return gated(tracker_to_gate(process, CU_STREAM_LEGACY), describe_kernel(function, grid...),
               [&] { return real(function, grid...); });
};

constexpr auto launch_grid_async = [](Process& process, auto& real, CUfunction function, int width, int height,
                                      CUstream stream) {
  return gated(tracker_to_gate(process, explicit_stream(stream, contexts::legacy)),
               describe_kernel(function, width, height), [&] { return real(function, width, height, stream); });
};

// Holds a permit on each device. Two jobs that take them in opposite orders are freed by the rule for several GPUs.
constexpr auto launch_on_devices = [](Process& process, auto& real, CUDA_LAUNCH_PARAMS* list, unsigned count,
                                      unsigned flags) {
  std::list<gate::Launch> launches;
  for (const CUDA_LAUNCH_PARAMS& part : std::span(list, list != nullptr ? count : 0)) {
    if (gate::StreamTracker* tracker = tracker_to_gate(process, explicit_stream(part.hStream, contexts::legacy))) {
      launches.emplace_back(*tracker, describe_kernel(part.function, part.gridDimX, part.gridDimY, part.gridDimZ));
    }
  }
  const CUresult result = real(list, count, flags);
  for (gate::Launch& launch : launches) launch.result(result);
  return result;
};

}  // namespace cugate::process::handlers
