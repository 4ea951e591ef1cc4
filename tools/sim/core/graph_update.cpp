// Updating an executable graph, by the rules that cuda.h gives for cuGraphExecUpdate.
#include <algorithm>
#include <cstring>
#include <unordered_set>

#include "tools/sim/core/node_parameters.hpp"

namespace cugate::sim {
namespace {

using Verdict = CUgraphExecUpdateResult;

Verdict compare_kernels(const Kernel& old, const Kernel& fresh, uint64_t flags) {
  if (old.function->context != fresh.function->context) return CU_GRAPH_EXEC_UPDATE_ERROR_UNSUPPORTED_FUNCTION_CHANGE;
  const bool priority_changed = old.priority.value_or(0) != fresh.priority.value_or(0);
  if (old.cooperative != fresh.cooperative ||
      (priority_changed && flags & CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY)) {
    return CU_GRAPH_EXEC_UPDATE_ERROR_ATTRIBUTES_CHANGED;
  }
  return CU_GRAPH_EXEC_UPDATE_SUCCESS;
}

bool may_become(const Work& old, const Work& fresh) {
  if (const auto* copy = std::get_if<Copy>(&old)) {
    const CUDA_MEMCPY3D& other = std::get<Copy>(fresh).shape;
    return copy->shape.srcMemoryType == other.srcMemoryType && copy->shape.dstMemoryType == other.dstMemoryType;
  }
  if (const auto* fill = std::get_if<Fill>(&old)) {
    const Fill& other = std::get<Fill>(fresh);
    return fill->height == other.height &&
           (fill->height <= 1 || (fill->width == other.width && fill->pitch == other.pitch));
  }
  const auto* batch = std::get_if<Batch>(&old);
  return !batch || std::ranges::equal(batch->operations, std::get<Batch>(fresh).operations, {},
                                      &MemoryOperation::operation, &MemoryOperation::operation);
}

Verdict compare(const Node& old, const Node& fresh, uint64_t flags) {
  if (old.type() != fresh.type()) return CU_GRAPH_EXEC_UPDATE_ERROR_NODE_TYPE_CHANGED;
  if (const auto* kernel = std::get_if<Kernel>(&old.work)) {
    return compare_kernels(*kernel, std::get<Kernel>(fresh.work), flags);
  }
  return may_become(old.work, fresh.work) ? CU_GRAPH_EXEC_UPDATE_SUCCESS
                                          : CU_GRAPH_EXEC_UPDATE_ERROR_PARAMETERS_CHANGED;
}

std::vector<Node*> exits_of(const Graph& graph) {
  std::unordered_set<const Node*> needed;
  for (const auto& node : graph.nodes) {
    for (const Edge& edge : node->dependencies) needed.insert(edge.from);
  }
  std::vector<Node*> exits;
  for (const auto& node : graph.nodes) {
    if (!needed.contains(node.get())) exits.push_back(node.get());
  }
  return exits;
}

// Pairs the nodes of two graphs: exits by the order of their creation, and the rest by the order of edges.
class Pairing {
 public:
  explicit Pairing(uint64_t flags) : flags_(flags) {}

  bool match(const Graph& old, const Graph& fresh) {
    if (old.nodes.size() != fresh.nodes.size()) return fail(CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED, nullptr);
    const auto old_exits = exits_of(old);
    const auto fresh_exits = exits_of(fresh);
    if (old_exits.size() != fresh_exits.size()) {
      return fail(CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED, fresh_exits.empty() ? nullptr : fresh_exits.back());
    }
    for (size_t i = 0; i < old_exits.size(); ++i) pair(old_exits[i], fresh_exits[i]);
    while (examined_ < pairs_.size()) {
      const auto [old_node, fresh_node] = pairs_[examined_++];
      if (!examine(*old_node, *fresh_node)) return false;
    }
    return true;
  }

  void apply() const {
    for (const auto& [old, fresh] : pairs_) {
      if (old->type() != CU_GRAPH_NODE_TYPE_GRAPH) old->work = fresh->work;
    }
  }

  CUgraphExecUpdateResultInfo result{};

 private:
  bool fail(Verdict verdict, Node* node, Node* from = nullptr) {
    result = {verdict, reinterpret_cast<CUgraphNode>(node), reinterpret_cast<CUgraphNode>(from)};
    return false;
  }

  bool pair(Node* old, Node* fresh) {
    if (partner_.contains(old) || partner_.contains(fresh)) return partner_[old] == fresh;
    partner_[old] = fresh;
    partner_[fresh] = old;
    pairs_.emplace_back(old, fresh);
    return true;
  }

  bool examine(Node& old, Node& fresh) {
    if (old.dependencies.size() != fresh.dependencies.size()) {
      return fail(CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED, &fresh);
    }
    for (size_t i = 0; i < old.dependencies.size(); ++i) {
      const Edge& was = old.dependencies[i];
      const Edge& is = fresh.dependencies[i];
      if (std::memcmp(&was.data, &is.data, sizeof is.data) != 0 || !pair(was.from, is.from)) {
        return fail(CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED, &fresh, is.from);
      }
    }
    if (const Verdict verdict = compare(old, fresh, flags_)) return fail(verdict, &fresh);
    const auto* child = std::get_if<Child>(&old.work);
    return !child || match(*child->graph, *std::get<Child>(fresh.work).graph);
  }

  uint64_t flags_;
  std::unordered_map<Node*, Node*> partner_;
  std::vector<std::pair<Node*, Node*>> pairs_;
  size_t examined_ = 0;
};

Node* copy_in(const Graph& graph, uint64_t original) {
  if (const auto found = graph.copies.find(original); found != graph.copies.end()) return found->second;
  for (const auto& node : graph.nodes) {
    const auto* child = std::get_if<Child>(&node->work);
    if (Node* nested = child ? copy_in(*child->graph, original) : nullptr) return nested;
  }
  return nullptr;
}

}  // namespace

Node& copy_of(const Executable& executable, CUgraphNode original) {
  return need(copy_in(*executable.graph, find_node(original).id));
}

void redefine(Executable& executable, CUgraphNode original, CUgraphNodeParams& parameters) {
  Node& node = copy_of(executable, original);
  check(parameters.type == node.type());
  if (const auto* child = std::get_if<Child>(&node.work)) {
    Pairing pairing(executable.flags);
    check(pairing.match(*child->graph, *find_graph(parameters.graph.graph)));
    return pairing.apply();
  }
  Node changed = node;
  redefine(changed, parameters);
  check(compare(node, changed, executable.flags) == CU_GRAPH_EXEC_UPDATE_SUCCESS);
  node.work = std::move(changed.work);
}

CUgraphExecUpdateResultInfo update(Executable& executable, const Graph& graph) {
  if (any_node(graph, is_device_updatable) || any_node(*executable.graph, is_device_updatable)) {
    return {CU_GRAPH_EXEC_UPDATE_ERROR_NOT_SUPPORTED};
  }
  Pairing pairing(executable.flags);
  if (!pairing.match(*executable.graph, graph)) return pairing.result;
  pairing.apply();
  executable.graph->user_objects = graph.user_objects;
  return pairing.result;
}

}  // namespace cugate::sim
