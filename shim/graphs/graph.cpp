#include "shim/graphs/graph.hpp"

#include <stdexcept>
#include <unordered_map>

#include "shim/gate/pacing/pause_words.hpp"

namespace cugate::graphs {
namespace {

using driver::check;
using driver::cuda;

bool is_device_updatable(CUgraphNode kernel) {
  CUkernelNodeAttrValue value{};
  return cuda().cuGraphKernelNodeGetAttribute(kernel, CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE, &value) ==
             CUDA_SUCCESS &&
         value.deviceUpdatableKernelNode.deviceUpdatable != 0;
}

bool can_wait_long(CUgraphNode node, CUgraphNodeType type) {
  constexpr std::size_t large_copy = 8 << 20;  // about as long on the link as two switches of the GPU
  if (CUDA_MEMCPY3D copy{};
      type == CU_GRAPH_NODE_TYPE_MEMCPY && cuda().cuGraphMemcpyNodeGetParams(node, &copy) == CUDA_SUCCESS) {
    const bool on_device = copy.srcMemoryType == CU_MEMORYTYPE_DEVICE && copy.dstMemoryType == CU_MEMORYTYPE_DEVICE;
    return !on_device && copy.WidthInBytes * copy.Height * copy.Depth >= large_copy;
  }
  return type == CU_GRAPH_NODE_TYPE_HOST || type == CU_GRAPH_NODE_TYPE_WAIT_EVENT ||
         type == CU_GRAPH_NODE_TYPE_EXT_SEMAS_WAIT || type == CU_GRAPH_NODE_TYPE_BATCH_MEM_OP;
}

CUgraphNode add_operations(CUgraph graph, gate::PointOperations operations, CUcontext context,
                           std::span<const CUgraphNode> after) {
  const CUDA_BATCH_MEM_OP_NODE_PARAMS parameters{context, static_cast<unsigned>(operations.list().size()),
                                                 operations.list().data(), 0};
  CUgraphNode added = nullptr;
  check(cuda().cuGraphAddBatchMemOpNode(&added, graph, after.data(), after.size(), &parameters),
        "cuGraphAddBatchMemOpNode");
  return added;
}

struct Edges {
  std::vector<CUgraphNode> from, to;

  void add(CUgraphNode source, CUgraphNode target) {
    from.push_back(source);
    to.push_back(target);
  }
};

// A new edge may make the driver search all that it joins for a cycle. Along a chain that is quadratic, so the pieces
// are joined in pairs, then the pairs, and so on.
Edges in_merge_order(const std::vector<std::pair<CUgraphNode, CUgraphNode>>& edges) {
  Edges ordered;
  for (std::size_t step = 1; step <= edges.size(); step *= 2) {
    for (std::size_t i = step - 1; i < edges.size(); i += 2 * step) ordered.add(edges[i].first, edges[i].second);
  }
  return ordered;
}

bool is_plain(const CUgraphEdgeData& edge) {
  return edge.type == CU_GRAPH_DEPENDENCY_TYPE_DEFAULT && edge.from_port == 0 && edge.to_port == 0;
}

}  // namespace

OwnedEvent make_event(unsigned flags) {
  CUevent event = nullptr;
  check(cuda().cuEventCreate(&event, flags), "cuEventCreate");
  return OwnedEvent(event);
}

std::vector<CUgraphNode> list_nodes(CUgraph graph) {
  std::size_t count = 0;
  check(cuda().cuGraphGetNodes(graph, nullptr, &count), "cuGraphGetNodes");
  std::vector<CUgraphNode> nodes(count);
  if (count != 0) check(cuda().cuGraphGetNodes(graph, nodes.data(), &count), "cuGraphGetNodes");
  return nodes;
}

bool may_have_priority(CUgraphNode node) {
  CUgraphNodeType type{};
  check(cuda().cuGraphNodeGetType(node, &type), "cuGraphNodeGetType");
  if (type != CU_GRAPH_NODE_TYPE_KERNEL) return type == CU_GRAPH_NODE_TYPE_GRAPH;
  CUkernelNodeAttrValue value{};
  return cuda().cuGraphKernelNodeGetAttribute(node, CU_LAUNCH_ATTRIBUTE_PRIORITY, &value) != CUDA_SUCCESS ||
         value.priority != 0;
}

Shape read_shape(CUgraph graph, std::span<const CUgraphNode> nodes) {
  Shape shape;
  std::unordered_map<CUgraphNode, std::size_t> numbers;
  for (CUgraphNode node : nodes) {
    CUgraphNodeType type{};
    check(cuda().cuGraphNodeGetType(node, &type), "cuGraphNodeGetType");
    if (type == CU_GRAPH_NODE_TYPE_KERNEL && is_device_updatable(node))
      throw std::runtime_error("it is updated from the device");
    numbers.emplace(node, shape.nodes.size());
    shape.nodes.push_back({.pausable = type == CU_GRAPH_NODE_TYPE_KERNEL || type == CU_GRAPH_NODE_TYPE_GRAPH,
                           .waits = can_wait_long(node, type)});
  }
  std::size_t count = 0;
  check(cuda().cuGraphGetEdges_v2(graph, nullptr, nullptr, nullptr, &count), "cuGraphGetEdges");
  std::vector<CUgraphNode> from(count), to(count);
  std::vector<CUgraphEdgeData> data(count);
  if (count != 0)
    check(cuda().cuGraphGetEdges_v2(graph, from.data(), to.data(), data.data(), &count), "cuGraphGetEdges");
  for (std::size_t i = 0; i < count; ++i) {
    Shape::Node& node = shape.nodes[numbers.at(to[i])];
    node.dependencies.push_back(numbers.at(from[i]));
    node.pausable &= is_plain(data[i]);
  }
  for (Shape::Node& node : shape.nodes) node.pausable &= !node.dependencies.empty();
  shape.keep_only_total_waits();
  return shape;
}

Clone::Clone(CUgraph original, std::span<const CUgraphNode> nodes) : nodes_(nodes.size()) {
  CUgraph graph = nullptr;
  check(cuda().cuGraphClone(&graph, original), "cuGraphClone");
  graph_.reset(graph);
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    check(cuda().cuGraphNodeFindInClone(&nodes_[i], nodes[i], graph), "cuGraphNodeFindInClone");
  }
}

void Clone::add_points(const Shape& shape, const Plan& plan, CUcontext context, CUdeviceptr words,
                       std::span<const OwnedEvent> events) {
  // The old edges go, or a chain would no longer look like one to the driver.
  Edges old_edges;
  std::vector<std::pair<CUgraphNode, CUgraphNode>> new_edges;
  std::size_t turn_points = 0, waits = 0;
  for (const std::size_t i : shape.order()) {
    const bool timed = !events.empty() && events[i];
    if (plan[i] == Point::none && !timed && !shape.nodes[i].waits) continue;
    std::vector<CUgraphNode> before;
    for (const std::size_t dependency : shape.nodes[i].dependencies) before.push_back(nodes_[dependency]);
    if (shape.nodes[i].waits) {
      // Beside the graph's own path, which they leave as it is.
      CUgraphNode begins =
          add_operations(handle(), gate::PointOperations::waiting(true, words, waits), context, before);
      add_operations(handle(), gate::PointOperations::waiting(false, words, waits++), context,
                     std::array{begins, nodes_[i]});
      continue;
    }
    for (CUgraphNode dependency : before) old_edges.add(dependency, nodes_[i]);
    CUgraphNode added = nullptr;
    if (plan[i] != Point::none) {
      added = add_operations(handle(), {plan[i], words, plan[i] == Point::turn ? turn_points++ : 0}, context, before);
      before.assign(1, added);
    }
    if (timed) {
      check(cuda().cuGraphAddEventRecordNode(&added, handle(), before.data(), before.size(), events[i].get()),
            "cuGraphAddEventRecordNode");
    }
    new_edges.emplace_back(added, nodes_[i]);
  }
  if (new_edges.empty()) return;
  check(cuda().cuGraphRemoveDependencies_v2(handle(), old_edges.from.data(), old_edges.to.data(), nullptr,
                                            old_edges.to.size()),
        "cuGraphRemoveDependencies");
  const Edges joins = in_merge_order(new_edges);
  check(cuda().cuGraphAddDependencies_v2(handle(), joins.from.data(), joins.to.data(), nullptr, joins.to.size()),
        "cuGraphAddDependencies");
}

}  // namespace cugate::graphs
