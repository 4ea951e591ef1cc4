// Handlers that keep count of the graphs that exist, so that no cache is emptied under one.
#pragma once

#include "shim/process/process.hpp"

namespace cugate::process::handlers {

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

// For cuGraphCreate and cuGraphClone.
constexpr auto create_graph = [](Process& process, auto& real, CUgraph* graph, auto from) {
  const CUresult result = real(graph, from);
  if (result == CUDA_SUCCESS) process.live_graphs().created(*graph);
  return result;
};

constexpr auto destroy_graph = [](Process& process, auto& real, CUgraph graph) {
  const CUresult result = real(graph);
  if (result == CUDA_SUCCESS) process.live_graphs().destroyed(graph);
  return result;
};

}  // namespace cugate::process::handlers
