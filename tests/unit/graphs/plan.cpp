#include "shim/graphs/plan.hpp"

#include <random>

#include "tests/unit/catch.hpp"

using namespace cugate::graphs;
using namespace std::chrono_literals;
using cugate::gate::Spacing;

TEST_CASE("a node's duration runs to the next pausable start on its way") {
  // 0 -> 1 -> 2 (a copy) -> 3 -> 4, listed out of order.
  const Shape shape{{{true, {3}}, {false, {}}, {false, {4}}, {true, {2}}, {true, {1}}}};
  const auto times = durations(shape, {500us, {}, {}, 400us, 100us});
  CHECK(times[4] == 300us);
  CHECK(times[2] == 0us);
  CHECK(times[3] == 100us);
}

TEST_CASE("in any graph, points stand only before pausable nodes, and no path runs long without one") {
  for (unsigned seed = 0; seed < 100; ++seed) {
    std::mt19937 dice(seed);
    Shape shape{std::vector<Shape::Node>(2 + dice() % 60)};
    std::vector<GpuTime> times(shape.nodes.size(), 1us);
    for (std::size_t i = 1; i < shape.nodes.size(); ++i) {
      shape.nodes[i] = {dice() % 8 != 0, {i - 1 - dice() % std::min<std::size_t>(i, 3), dice() % i}};
      times[i] = 1us * (dice() % 100);
    }
    const Plan points = plan(shape, times, {.preemptible = true, .hurried = true});
    std::vector<GpuTime> unpaused(times.size());
    for (std::size_t i = 0; i < times.size(); ++i) {
      GpuTime before{};
      for (const std::size_t dependency : shape.nodes[i].dependencies) before = std::max(before, unpaused[dependency]);
      unpaused[i] = times[i] + (points[i] == Point::none ? before : 0us);
      CAPTURE(seed, i);
      CHECK((shape.nodes[i].pausable ? unpaused[i] <= Spacing::hurried_stretch : points[i] == Point::none));
    }
  }
}

TEST_CASE("a wait counts only where nothing can run beside it") {
  // 0 -> 1 -> {2, 3} -> 4 -> 5
  Shape shape{{{}, {true, {0}}, {true, {1}}, {true, {1}}, {true, {2, 3}}, {true, {4}}}};
  for (Shape::Node& node : shape.nodes) node.waits = true;
  shape.keep_only_total_waits();
  for (std::size_t i = 0; i < shape.nodes.size(); ++i) CHECK(shape.nodes[i].waits == (i != 2 && i != 3));
  shape.nodes.emplace_back();
  shape.keep_only_total_waits();
  CHECK_FALSE(shape.has_waits());
}

TEST_CASE("a chain of any length gets few points and events, evenly spread, and keeps its whole time") {
  for (const std::size_t length : {3, 200, 201, 202, 1000, 4321}) {
    Shape shape{std::vector<Shape::Node>(length)};
    for (std::size_t i = 1; i < length; ++i) shape.nodes[i] = {true, {i - 1}};
    const std::vector<std::size_t> timed = timed_nodes(shape, 200);
    REQUIRE(timed.size() == std::min<std::size_t>(length - 1, 200));
    std::vector<GpuTime> starts(length);
    for (const std::size_t i : timed) starts[i] = 300us * i;
    interpolate(shape, timed, starts);
    for (std::size_t i = 1; i < length; ++i) REQUIRE(starts[i] == 300us * i);

    Plan points = plan(shape, durations(shape, starts), {.preemptible = true, .takes_turns = true, .hurried = true});
    thin_out(shape, points, 200);
    REQUIRE(length - std::count(points.begin(), points.end(), Point::none) == timed.size());
    for (std::size_t i = 1, since_turn = 0; i < length; ++i) {
      since_turn = points[i] == Point::turn ? 0 : since_turn + 1;
      REQUIRE(since_turn <= length / 200 + 3);
    }
  }
}
