#include "shim/graphs/plan.hpp"

namespace cugate::graphs {

std::vector<std::size_t> Shape::order() const {
  std::vector<std::size_t> dependents(nodes.size());
  for (const Node& node : nodes) {
    for (const std::size_t dependency : node.dependencies) ++dependents[dependency];
  }
  std::vector<std::size_t> backwards;
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    if (dependents[i] == 0) backwards.push_back(i);
  }
  for (std::size_t next = 0; next < backwards.size(); ++next) {
    for (const std::size_t dependency : nodes[backwards[next]].dependencies) {
      if (--dependents[dependency] == 0) backwards.push_back(dependency);
    }
  }
  return {backwards.rbegin(), backwards.rend()};
}

// In the order, a node has none beside it if each earlier one has a dependent no later than it, and each later one a
// dependency no earlier.
void Shape::keep_only_total_waits() {
  const std::vector<std::size_t> ordered = order();
  std::vector<std::size_t> place(nodes.size()), first_dependent(nodes.size(), nodes.size());
  for (std::size_t i = 0; i < ordered.size(); ++i) place[ordered[i]] = i;
  std::vector<std::size_t> after_last_dependency(nodes.size());
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    for (const std::size_t dependency : nodes[i].dependencies) {
      first_dependent[dependency] = std::min(first_dependent[dependency], place[i]);
      after_last_dependency[i] = std::max(after_last_dependency[i], place[dependency] + 1);
    }
  }
  std::size_t reach = 0, start = nodes.size();
  for (std::size_t i = 0, j = ordered.size(); j-- > 0; ++i) {
    nodes[ordered[i]].waits &= reach <= i;
    reach = std::max(reach, first_dependent[ordered[i]]);
    nodes[ordered[j]].waits &= start > j;
    start = std::min(start, after_last_dependency[ordered[j]]);
  }
}

std::vector<GpuTime> durations(const Shape& shape, const std::vector<GpuTime>& starts) {
  std::vector<GpuTime> ends(shape.nodes.size(), GpuTime::max());
  std::vector<GpuTime> result(shape.nodes.size());
  const std::vector<std::size_t> order = shape.order();
  for (auto i = order.rbegin(); i != order.rend(); ++i) {
    const Shape::Node& node = shape.nodes[*i];
    for (const std::size_t dependency : node.dependencies) {
      ends[dependency] = std::min(ends[dependency], node.pausable ? starts[*i] : ends[*i]);
    }
    // Nothing marks the start of a root or the end of a last node. Taking them to be long costs a point each.
    const bool unknown = node.dependencies.empty() || (node.pausable && ends[*i] == GpuTime::max());
    if (unknown) {
      result[*i] = gate::Spacing::turn_stretch;
    } else if (node.pausable) {
      result[*i] = std::max(ends[*i] - starts[*i], GpuTime::zero());
    }
  }
  return result;
}

Plan plan(const Shape& shape, const std::vector<GpuTime>& durations, gate::PauseNeeds pause_needs) {
  Plan points(shape.nodes.size(), Point::none);
  std::vector<gate::Spacing> after(shape.nodes.size());
  for (const std::size_t i : shape.order()) {
    const Shape::Node& node = shape.nodes[i];
    if (!node.dependencies.empty()) after[i] = after[node.dependencies.front()];
    for (const std::size_t dependency : node.dependencies) after[i].join(after[dependency]);
    points[i] = after[i].before(durations[i], pause_needs, !node.pausable);
  }
  return points;
}

}  // namespace cugate::graphs
