// Handlers for executable graphs. The program's call goes to the driver first, and cugate follows if it succeeded.
#pragma once

#include "shim/allocate/pool_handlers.hpp"
#include "shim/driver/guards.hpp"
#include "shim/process/handlers/launches.hpp"

namespace cugate::process::handlers {

using driver::Cuda;

template <contexts::Flavour F>
constexpr auto launch_graph = [](Process& process, auto& real, CUgraphExec exec, CUstream stream) {
  gate::StreamTracker* tracker = tracker_to_gate(process, explicit_stream(stream, F));
  const auto executable = tracker != nullptr ? process.graphs().find(exec) : nullptr;
  if (!executable) return gated(tracker, {launch::Kind::whole_graph, exec}, [&] { return real(exec, stream); });
  return executable->launch(*tracker, [&](CUgraphExec chosen) { return real(chosen, stream); });
};

// For a launch or an upload, at which a graph takes its memory.
template <contexts::Flavour F, const auto& Handler>
constexpr auto with_graph_memory = [](Process& process, auto& real, CUgraphExec exec, CUstream stream) {
  return allocate::handlers::running_graph(process.allocators(), exec, explicit_stream(stream, F),
                                           [&] { return Handler(process, real, exec, stream); });
};

// From the arguments of each call that instantiates. cuGraphExecGetFlags does not give them all back.
inline cuuint64_t instantiation_flags(unsigned long long flags) { return flags; }
inline cuuint64_t instantiation_flags(const CUDA_GRAPH_INSTANTIATE_PARAMS* parameters) { return parameters->flags; }
inline cuuint64_t instantiation_flags(CUgraphNode*, char*, std::size_t) { return 0; }

constexpr auto instantiate_graph = [](Process& process, auto& real, CUgraphExec* exec, CUgraph graph, auto... rest) {
  const CUresult result = real(exec, graph, rest...);
  const auto context = result == CUDA_SUCCESS ? process.contexts().current() : std::nullopt;
  if (result == CUDA_SUCCESS) process.live_graphs().created(*exec, context ? context->handle : nullptr);
  if (Gpu* gpu = context ? process.gpu(context->device) : nullptr) {
    process.graphs().instantiated(*exec, graph, instantiation_flags(rest...), context->handle, gpu->gate());
  }
  return result;
};

constexpr auto destroy_exec = [](Process& process, auto& real, CUgraphExec exec) {
  process.graphs().forget(exec);
  const CUresult result = real(exec);
  if (result == CUDA_SUCCESS) process.live_graphs().destroyed(exec);
  return result;
};

template <class Follow>
CUresult following(Process& process, CUgraphExec exec, CUresult result, Follow follow) {
  if (const auto executable = result == CUDA_SUCCESS ? process.graphs().find(exec) : nullptr) follow(*executable);
  return result;
}

constexpr auto update_exec = [](Process& process, auto& real, CUgraphExec exec, CUgraph graph, auto... report) {
  return following(process, exec, real(exec, graph, report...),
                   [&](auto& executable) { executable.updated_from(graph); });
};

constexpr auto enable_node = [](Process& process, auto& real, CUgraphExec exec, CUgraphNode node, unsigned enabled) {
  return following(process, exec, real(exec, node, enabled),
                   [&](auto& executable) { executable.node_enabled(node, enabled != 0); });
};

// `SetInGraph` is the call that makes the same change to a graph. It takes its context from the thread.
template <auto SetInGraph>
constexpr auto set_node = [](Process& process, auto& real, CUgraphExec exec, CUgraphNode node, auto value,
                             auto... context) {
  const auto in_graph = [&](CUgraphNode own) {
    std::optional<driver::CurrentContext> current;
    (current.emplace(context), ...);
    return (driver::cuda().*SetInGraph)(own, value);
  };
  const auto in_exec = [&](CUgraphExec twin, CUgraphNode own) { return real.function(twin, own, value, context...); };
  return following(process, exec, real(exec, node, value, context...),
                   [&](auto& executable) { executable.node_changed(node, in_graph, in_exec); });
};

constexpr auto set_node_and_leave_whole = [](Process& process, auto& real, CUgraphExec exec, auto... rest) {
  return following(process, exec, real(exec, rest...),
                   [](auto& executable) { executable.leave_whole("a child graph or a semaphore in it was replaced"); });
};

}  // namespace cugate::process::handlers
