// What the simulated driver cannot show: a machine whose GPUs differ.
#include "tools/cugate/ucx/ratio.hpp"

#include "tests/unit/catch.hpp"

using namespace cugate::ucx;

namespace {

constexpr std::uint64_t gib = 1ULL << 30;

std::string ratio_for(const std::optional<std::string>& listed, bool in_bus_order = true) {
  const std::vector<Card> cards{{"GPU-a", "large", 80 * gib, 128 * gib},
                                {"GPU-b", "half", 32 * gib, 16 * gib},
                                {"GPU-c", "third", 48 * gib, 16 * gib},
                                {"GPU-d", "small", 16 * gib, gib / 4}};
  return choose_ratio(visible_cards(cards, listed, in_bus_order)).ratio;
}

}  // namespace

TEST_CASE("the visible GPU with the least BAR1 for its memory decides") {
  CHECK(ratio_for("0") == "1.0");
  CHECK(ratio_for("0,1").empty());
  CHECK(ratio_for("GPU-a, 2").empty());
  CHECK(ratio_for("0,9,3") == "1.0");
  CHECK(ratio_for(std::nullopt).empty());
}

TEST_CASE("among unlike GPUs an index says nothing, unless they are in bus order") {
  CHECK(ratio_for("0", false).empty());
  CHECK(ratio_for("GPU-a", false) == "1.0");
  CHECK(ratio_for("GPU-b", false).empty());
}
