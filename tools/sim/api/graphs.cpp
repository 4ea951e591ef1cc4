// Creating, cloning and walking graphs, and editing their edges.
#include <algorithm>
#include <cstring>
#include "tools/sim/core/graph.hpp"

namespace cugate::sim {
namespace {

struct Link {
  Node* from;
  Node* to;
  CUgraphEdgeData data;
};

// All edges of the graph, or those that leave one node.
std::vector<Link> links_of(const Graph& graph, const Node* from = nullptr) {
  std::vector<Link> links;
  for (const auto& node : graph.nodes) {
    for (const Edge& edge : node->dependencies) {
      if (!from || edge.from == from) links.push_back({edge.from, node.get(), edge.data});
    }
  }
  return links;
}

// Lists edges as far as there is room. Without columns, just their number.
void list_edges(std::vector<Link> links, CUgraphNode* from, CUgraphNode* to, CUgraphEdgeData* data, size_t* count) {
  check(count && (from || to || !data));
  const size_t room = from || to ? *count : 0;
  check(!(from || to) || room > 0);
  *count = room ? std::min(room, links.size()) : links.size();
  links.resize(room);
  check(data || std::ranges::all_of(links, is_plain, &Link::data), CUDA_ERROR_LOSSY_QUERY);
  for (size_t i = 0; i < room; ++i) {
    if (from) from[i] = reinterpret_cast<CUgraphNode>(links[i].from);
    if (to) to[i] = reinterpret_cast<CUgraphNode>(links[i].to);
    if (data) data[i] = links[i].data;
  }
}

void list_nodes(CUgraph graph, bool roots, CUgraphNode* nodes, size_t* count) {
  std::vector<CUgraphNode> found;
  for (const auto& node : find_graph(graph)->nodes) {
    if (!roots || node->dependencies.empty()) found.push_back(node->handle());
  }
  const size_t room = need(count);
  check(!nodes || room > 0);
  *count = nodes ? std::min(room, found.size()) : found.size();
  if (!nodes) return;
  found.resize(room);
  std::ranges::copy(found, nodes);
}

std::vector<Link> read_links(const Graph& graph, const CUgraphNode* from, const CUgraphNode* to,
                             const CUgraphEdgeData* data, size_t count) {
  check((from && to) || count == 0);
  std::vector<Link> links;
  for (size_t i = 0; i < count; ++i) {
    links.push_back({&find_node(from[i]), &find_node(to[i]), data ? data[i] : CUgraphEdgeData{}});
    check(links[i].from->graph == &graph && links[i].to->graph == &graph && from[i] != to[i]);
  }
  return links;
}

}  // namespace

SIM_API(cuGraphCreate, CUgraph* graph, unsigned flags) {
  check(graph && flags == 0);
  *graph = publish<CUgraph>(std::make_shared<Graph>());
}

SIM_API(cuGraphDestroy, CUgraph graph) {
  check(!find_graph(graph)->is_child);
  withdraw<Graph>(graph);
}

SIM_API(cuGraphClone, CUgraph* clone, CUgraph handle) {
  const auto graph = find_graph(handle);
  check(clone != nullptr);
  check(!graph->has_memory_nodes && !any_node(*graph, is_device_updatable), CUDA_ERROR_NOT_SUPPORTED);
  *clone = reinterpret_cast<CUgraph>(copy_graph(*graph, true).get());
}

SIM_API(cuGraphNodeFindInClone, CUgraphNode* node, CUgraphNode original, CUgraph clone) {
  const auto& copies = find_graph(clone)->copies;
  const auto found = copies.find(find_node(original).id);
  check(found != copies.end());
  need(node) = found->second->handle();
}

SIM_API(cuGraphNodeGetType, CUgraphNode node, CUgraphNodeType* type) { need(type) = find_node(node).type(); }
SIM_API(cuGraphGetNodes, CUgraph graph, CUgraphNode* nodes, size_t* count) { list_nodes(graph, false, nodes, count); }
SIM_API(cuGraphGetRootNodes, CUgraph graph, CUgraphNode* nodes, size_t* count) {
  list_nodes(graph, true, nodes, count);
}

SIM_API(cuGraphGetEdges_v2, CUgraph graph, CUgraphNode* from, CUgraphNode* to, CUgraphEdgeData* data, size_t* count) {
  check(!from == !to);
  list_edges(links_of(*find_graph(graph)), from, to, data, count);
}

SIM_API(cuGraphNodeGetDependencies_v2, CUgraphNode handle, CUgraphNode* nodes, CUgraphEdgeData* data, size_t* count) {
  Node& node = find_node(handle);
  std::vector<Link> links;
  links.reserve(node.dependencies.size());
  for (const Edge& edge : node.dependencies) links.push_back({edge.from, &node, edge.data});
  list_edges(std::move(links), nodes, nullptr, data, count);
}

SIM_API(cuGraphNodeGetDependentNodes_v2, CUgraphNode handle, CUgraphNode* nodes, CUgraphEdgeData* data, size_t* count) {
  const Node& node = find_node(handle);
  list_edges(links_of(*node.graph, &node), nullptr, nodes, data, count);
}

SIM_API(cuGraphGetEdges, CUgraph graph, CUgraphNode* from, CUgraphNode* to, size_t* count) {
  body_cuGraphGetEdges_v2(graph, from, to, nullptr, count);
}

SIM_API(cuGraphNodeGetDependencies, CUgraphNode node, CUgraphNode* nodes, size_t* count) {
  body_cuGraphNodeGetDependencies_v2(node, nodes, nullptr, count);
}

SIM_API(cuGraphNodeGetDependentNodes, CUgraphNode node, CUgraphNode* nodes, size_t* count) {
  body_cuGraphNodeGetDependentNodes_v2(node, nodes, nullptr, count);
}

SIM_API(cuGraphAddDependencies_v2, CUgraph graph, const CUgraphNode* from, const CUgraphNode* to,
        const CUgraphEdgeData* data, size_t count) {
  for (const Link& link : read_links(*find_graph(graph), from, to, data, count)) {
    const Edge edge{link.from, link.data};
    check_edge(edge, link.to->work);
    check(std::ranges::count(link.to->dependencies, link.from, &Edge::from) == 0);
    link.to->dependencies.push_back(edge);
  }
}

SIM_API(cuGraphRemoveDependencies_v2, CUgraph handle, const CUgraphNode* from, const CUgraphNode* to,
        const CUgraphEdgeData* data, size_t count) {
  const auto graph = find_graph(handle);
  check(!graph->has_memory_nodes, CUDA_ERROR_NOT_SUPPORTED);
  for (const Link& link : read_links(*graph, from, to, data, count)) {
    check(0 < std::erase_if(link.to->dependencies, [&](const Edge& edge) {
            return edge.from == link.from && std::memcmp(&edge.data, &link.data, sizeof link.data) == 0;
          }));
  }
}

SIM_API(cuGraphAddDependencies, CUgraph graph, const CUgraphNode* from, const CUgraphNode* to, size_t count) {
  body_cuGraphAddDependencies_v2(graph, from, to, nullptr, count);
}

SIM_API(cuGraphRemoveDependencies, CUgraph graph, const CUgraphNode* from, const CUgraphNode* to, size_t count) {
  body_cuGraphRemoveDependencies_v2(graph, from, to, nullptr, count);
}

SIM_API(cuGraphDestroyNode, CUgraphNode handle) {
  Node& node = find_node(handle);
  Graph& graph = *node.graph;
  check(!graph.has_memory_nodes && !is_device_updatable(node), CUDA_ERROR_NOT_SUPPORTED);
  for (const auto& other : graph.nodes) {
    std::erase_if(other->dependencies, [&](const Edge& edge) { return edge.from == &node; });
  }
  if (const auto* child = std::get_if<Child>(&node.work)) driver().objects.erase(child->graph.get());
  graph.copies.erase(node.original);
  std::erase_if(graph.nodes, [&](const auto& other) { return other.get() == &node; });
  withdraw<Node>(handle);
}

}  // namespace cugate::sim
