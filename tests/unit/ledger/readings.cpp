#include "shim/ledger/readings.hpp"

#include "tests/unit/catch.hpp"

using namespace cugate;
using namespace cugate::ledger;
using namespace std::chrono_literals;

namespace {

// A reader on a GPU of 100.
struct Shown {
  HiddenEvictions hidden;
  Time now{};

  Size free(Size others, Size own, Size evicted = 0, Duration later = 1s) {
    return hidden.next({now += later, {others + own, 100}, own, evicted}).free();
  }
};

}  // namespace

TEST_CASE("Evicted bytes stay hidden through a load of any length") {
  Shown shown;
  REQUIRE(shown.free(50, 0) == 50);
  REQUIRE(shown.free(10, 20, 40, 1h) == 30);
  for (Size own = 21; own < 50; ++own) REQUIRE(shown.free(10, own, 0, 1min) == 50 - own);
}

TEST_CASE("A reader that has needed evicted bytes sees them once it frees them") {
  Shown shown;
  shown.free(80, 0);
  REQUIRE(shown.free(30, 60, 50) == 0);
  REQUIRE(shown.free(30, 0) == 60);
}

TEST_CASE("A reader that only waits for room sees it in the end") {
  Shown shown;
  shown.free(80, 0);
  REQUIRE(shown.free(30, 0, 50) == 20);
  for (int burst = 0; burst < 100; ++burst) REQUIRE(shown.free(30, 0, 0, 1ms) == 20);
  REQUIRE(shown.free(30, 0, 0, 10s) == 70);
}
