// A graph of cugate's own, cloned from another, with its nodes numbered as the original's. These throw on any refusal.
#pragma once

#include <memory>
#include <span>

#include "shim/driver/cuda.hpp"
#include "shim/graphs/plan.hpp"

namespace cugate::graphs {

template <auto Destroy>
struct Destroyer {
  void operator()(auto* handle) const { (driver::cuda().*Destroy)(handle); }
};
using OwnedEvent = std::unique_ptr<CUevent_st, Destroyer<&driver::Cuda::cuEventDestroy_v2>>;
using OwnedExec = std::unique_ptr<CUgraphExec_st, Destroyer<&driver::Cuda::cuGraphExecDestroy>>;
using OwnedGraph = std::unique_ptr<CUgraph_st, Destroyer<&driver::Cuda::cuGraphDestroy>>;

OwnedEvent make_event(unsigned flags);

std::vector<CUgraphNode> list_nodes(CUgraph graph);
bool may_have_priority(CUgraphNode node);
// Refuses a graph whose kernels can be updated from the device, since no copy would see that.
Shape read_shape(CUgraph graph, std::span<const CUgraphNode> nodes);

class Clone {
 public:
  Clone(CUgraph original, std::span<const CUgraphNode> nodes);

  CUgraph handle() const { return graph_.get(); }
  const std::vector<CUgraphNode>& nodes() const { return nodes_; }

  // Puts the plan's points before their nodes, and after each point the node's event if `events` has any. Around each
  // node that waits, it tells the board so.
  void add_points(const Shape& shape, const Plan& plan, CUcontext context, CUdeviceptr words,
                  std::span<const OwnedEvent> events);

  // Its context is gone: make no call on it.
  void abandon() { std::ignore = graph_.release(); }

 private:
  OwnedGraph graph_;
  std::vector<CUgraphNode> nodes_;
};

}  // namespace cugate::graphs
