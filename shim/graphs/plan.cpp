#include "shim/graphs/plan.hpp"

#include <utility>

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

std::vector<std::size_t> timed_nodes(const Shape& shape, std::size_t most) {
  std::vector<std::size_t> all = shape.order();
  std::erase_if(all, [&](std::size_t i) { return !shape.nodes[i].pausable; });
  if (all.size() <= most) return all;
  std::vector<std::size_t> some(most);
  for (std::size_t i = 0; i < most; ++i) some[i] = all[i * (all.size() - 1) / (most - 1)];
  return some;
}

void interpolate(const Shape& shape, const std::vector<std::size_t>& timed, std::vector<GpuTime>& starts) {
  const std::vector<std::size_t> all = timed_nodes(shape, shape.nodes.size());
  for (std::size_t next = 1, from = 0; next < timed.size(); ++next) {
    std::size_t to = from;
    while (all[to] != timed[next]) ++to;
    const GpuTime step = (starts[all[to]] - starts[all[from]]) / static_cast<std::int64_t>(to - from);
    while (++from < to) starts[all[from]] = starts[all[from - 1]] + step;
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

void thin_out(const Shape& shape, Plan& points, std::size_t most) {
  std::vector<std::size_t> places = shape.order();
  std::erase_if(places, [&](std::size_t i) { return points[i] == Point::none; });
  for (std::size_t i = 1, kept = 0; i < places.size(); ++i) {
    if (i * most / places.size() != kept * most / places.size()) {
      kept = i;
    } else {
      points[places[kept]] = std::max(points[places[kept]], std::exchange(points[places[i]], Point::none));
    }
  }
}

}  // namespace cugate::graphs
