#include "tools/sim/core/graph.hpp"

#include <algorithm>
#include <unordered_set>

namespace cugate::sim {
namespace {

template <class T>
bool is(const Work& work) {
  return std::holds_alternative<T>(work);
}

}  // namespace

CUgraphNodeType Node::type() const {
  if (is<Kernel>(work)) return CU_GRAPH_NODE_TYPE_KERNEL;
  if (is<Copy>(work)) return CU_GRAPH_NODE_TYPE_MEMCPY;
  if (is<Fill>(work)) return CU_GRAPH_NODE_TYPE_MEMSET;
  if (is<HostCall>(work)) return CU_GRAPH_NODE_TYPE_HOST;
  if (is<Child>(work)) return CU_GRAPH_NODE_TYPE_GRAPH;
  if (is<EventWait>(work)) return CU_GRAPH_NODE_TYPE_WAIT_EVENT;
  if (is<Record>(work)) return CU_GRAPH_NODE_TYPE_EVENT_RECORD;
  if (is<Allocate>(work)) return CU_GRAPH_NODE_TYPE_MEM_ALLOC;
  if (is<Free>(work)) return CU_GRAPH_NODE_TYPE_MEM_FREE;
  return is<Batch>(work) ? CU_GRAPH_NODE_TYPE_BATCH_MEM_OP : CU_GRAPH_NODE_TYPE_EMPTY;
}

Graph::~Graph() {
  for (const StreamPtr& lane : lanes) lane->destroyed = true;
  for (const auto& node : nodes) {
    driver().objects.erase(node.get());
    if (const auto* child = std::get_if<Child>(&node->work)) driver().objects.erase(child->graph.get());
  }
}

bool is_plain(const CUgraphEdgeData& data) { return !data.from_port && !data.to_port && !data.type; }

void check_edge(const Edge& edge, const Work& to) {
  if (is_plain(edge.data)) return;
  check(is<Kernel>(edge.from->work) && !edge.data.to_port &&
        edge.data.from_port <= CU_GRAPH_KERNEL_NODE_PORT_LAUNCH_ORDER);
  if (edge.data.type != CU_GRAPH_DEPENDENCY_TYPE_DEFAULT) {
    check(edge.data.type == CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC && is<Kernel>(to));
  }
}

std::vector<Edge> make_edges(const Graph& graph, const CUgraphNode* from, const CUgraphEdgeData* data, size_t count) {
  check(from || count == 0);
  std::vector<Edge> edges;
  std::unordered_set<const Node*> seen;
  for (size_t i = 0; i < count; ++i) {
    Node& node = find_node(from[i]);
    check(node.graph == &graph && seen.insert(&node).second);
    edges.push_back({&node, data ? data[i] : CUgraphEdgeData{}});
  }
  return edges;
}

Node& add_node(Graph& graph, Work work, Context* context, std::vector<Edge> dependencies) {
  for (const Edge& edge : dependencies) check_edge(edge, work);
  const auto node = std::make_shared<Node>();
  node->graph = &graph;
  node->id = ++driver().last_id;
  node->runs_in = context;
  node->work = std::move(work);
  node->dependencies = std::move(dependencies);
  graph.nodes.push_back(node);
  graph.has_memory_nodes |= is_memory_node(*node);
  publish<CUgraphNode>(node);
  return *node;
}

std::shared_ptr<Graph> copy_graph(const Graph& graph, bool published) {
  auto copy = std::make_shared<Graph>();
  copy->user_objects = graph.user_objects;
  copy->has_memory_nodes = graph.has_memory_nodes;
  for (const auto& original : graph.nodes) {
    const auto& node = copy->nodes.emplace_back(std::make_shared<Node>(*original));
    node->graph = copy.get();
    node->id = ++driver().last_id;
    node->original = original->id;
    copy->copies[original->id] = node.get();
    if (auto* child = std::get_if<Child>(&node->work)) {
      child->graph = copy_graph(*child->graph, published);
      child->graph->is_child = true;
    }
    if (published) publish<CUgraphNode>(node);
  }
  for (const auto& node : copy->nodes) {
    for (Edge& edge : node->dependencies) edge.from = copy->copies[edge.from->id];
  }
  if (published) publish<CUgraph>(copy);
  return copy;
}

bool any_node(const Graph& graph, bool (*fits)(const Node&)) {
  return std::ranges::any_of(graph.nodes, [&](const auto& node) {
    const auto* child = std::get_if<Child>(&node->work);
    return fits(*node) || (child && any_node(*child->graph, fits));
  });
}

bool is_memory_node(const Node& node) { return is<Allocate>(node.work) || is<Free>(node.work); }

bool is_device_updatable(const Node& node) {
  return is<Kernel>(node.work) && std::get<Kernel>(node.work).device_updatable;
}

bool sort_nodes(Graph& graph) {
  std::unordered_map<const Node*, std::vector<Node*>> dependents;
  std::unordered_map<const Node*, size_t> met;
  graph.order.clear();
  for (const auto& node : graph.nodes) {
    const auto* child = std::get_if<Child>(&node->work);
    if (child && !sort_nodes(*child->graph)) return false;
    for (const Edge& edge : node->dependencies) dependents[edge.from].push_back(node.get());
    if (node->dependencies.empty()) graph.order.push_back(node.get());
  }
  for (size_t i = 0; i < graph.order.size(); ++i) {
    for (Node* next : dependents[graph.order[i]]) {
      if (++met[next] == next->dependencies.size()) graph.order.push_back(next);
    }
  }
  return graph.order.size() == graph.nodes.size();
}

}  // namespace cugate::sim
