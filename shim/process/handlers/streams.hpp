// Handlers for the creation, destruction and capture of streams.
#pragma once

#include "shim/contexts/flavour.hpp"
#include "shim/process/process.hpp"
#include "shim/process/unseen.hpp"

namespace cugate::process::handlers {

// `create` takes the priority to use.
template <class Create>
CUresult creating_stream(Process& process, int requested, Create create) {
  if (process.gpu_of(CU_STREAM_LEGACY) == nullptr) return create(requested);  // unmanaged: it stays as it is
  const streams::Priorities::Stream stream = process.priorities.creating(requested);
  const CUresult result = create(stream.choice.priority);
  process.priorities.created(stream, result == CUDA_SUCCESS);
  return result;
}

constexpr auto create_stream = [](Process& process, auto& real, CUstream* stream, unsigned flags) {
  return creating_stream(process, 0, [&](int priority) {
    if (priority == 0) return real(stream, flags);
    return real.answer.emplace(driver::cuda().cuStreamCreateWithPriority(stream, flags, priority));
  });
};

constexpr auto create_stream_with_priority = [](Process& process, auto& real, CUstream* stream, unsigned flags,
                                                int requested) {
  return creating_stream(process, requested, [&](int priority) { return real(stream, flags, priority); });
};

constexpr auto create_green_stream = [](Process& process, auto& real, CUstream* stream, CUgreenCtx green,
                                        unsigned flags, int requested) {
  return creating_stream(process, requested, [&](int priority) { return real(stream, green, flags, priority); });
};

// Forgotten first: once the driver has the handle back, another thread may be given it.
constexpr auto destroy_stream = [](Process& process, auto& real, CUstream stream) {
  if (!contexts::is_default_stream(stream)) process.forget_stream(stream);
  return real(stream);
};

// The graph among a call's arguments, or null.
template <class... Arguments>
CUgraph graph_among(Arguments... arguments) {
  CUgraph graph = nullptr;
  [[maybe_unused]] const auto look = [&](auto argument) {
    if constexpr (std::is_same_v<decltype(argument), CUgraph>) graph = argument;
  };
  (look(arguments), ...);
  return graph;
}

template <contexts::Flavour F>
constexpr auto begin_capture = [](Process& process, auto& real, CUstream stream, auto... rest) {
  const CUstream origin = explicit_stream(stream, F);
  process.captures.beginning(origin, process.contexts.of_stream(origin).value_or(contexts::Context{}).handle);
  process.capture_hold.await_evictions();
  const CUresult result = real(stream, rest...);
  if (result != CUDA_SUCCESS) process.captures.not_begun(origin);
  if (result == CUDA_SUCCESS) process.live_graphs.capture_began(origin, graph_among(rest...));
  return result;
};

template <contexts::Flavour F>
constexpr auto end_capture = [](Process& process, auto& real, CUstream stream, CUgraph* graph) {
  const CUresult result = real(stream, graph);
  // First, so that an evictor sees either the capture or its graph.
  if (result == CUDA_SUCCESS && graph != nullptr) process.live_graphs.capture_ended(explicit_stream(stream, F), *graph);
  process.captures.ending(explicit_stream(stream, F));
  return result;
};

// What is captured for Vulkan or Direct3D runs when their commands do, which no CUDA call announces.
template <contexts::Flavour F, const auto& Begin>
constexpr auto for_graphics = [](Process& process, auto& real, CUstream stream, auto* parameters) {
  if (!allow_unseen(Unseen::work, "the program has a graphics API run its kernels")) return CUDA_ERROR_OPERATING_SYSTEM;
  const CUresult result = Begin(process, real, stream, parameters);
  if (result == CUDA_SUCCESS) process.captures.goes_to_graphics(explicit_stream(stream, F));
  return result;
};

template <contexts::Flavour F>
constexpr auto end_graphics_capture = [](Process& process, auto& real, CUstream stream) {
  const CUresult result = real(stream);
  if (result == CUDA_SUCCESS) process.captures.forget_stream(explicit_stream(stream, F));
  return result;
};

}  // namespace cugate::process::handlers
