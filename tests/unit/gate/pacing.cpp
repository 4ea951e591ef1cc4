#include "shim/gate/pacing/kernel_times.hpp"
#include "shim/gate/policy/saturation.hpp"
#include "tests/unit/catch.hpp"

using namespace cugate::gate;
using namespace std::chrono_literals;

namespace {

int count_points(GpuTime kernel, PauseNeeds pause_needs, Point kind) {
  Spacing spacing;
  int count = 0;
  for (int i = 0; i < 1000; ++i) count += spacing.before(kernel, pause_needs, false) == kind ? 1 : 0;
  return count;
}

struct Job {
  int busy_tenths;
  std::uint64_t launches;
  std::optional<GpuTime> launched;
  unsigned sharers = 1;
};

// Samples every 2 ms.
Saturates judge(Saturation& saturation, const Job& job, int samples = 640) {
  for (int i = 0; i < samples; ++i) {
    saturation.add({2ms, 2ms, i % 10 < job.busy_tenths, job.launches, job.launched, job.sharers});
  }
  return saturation.verdict();
}

}  // namespace

TEST_CASE("pause points are spaced by time, more closely under pressure") {
  CHECK(count_points(Spacing::hurried_stretch / 10, {.preemptible = true, .hurried = true}, Point::preempt) == 100);
  CHECK(count_points(Spacing::leisurely_stretch / 50, {true, false, false}, Point::preempt) == 20);
  CHECK(count_points(1ms, {true, false, false}, Point::preempt) == 1000);
  CHECK(count_points(Spacing::turn_stretch / 100, {false, false, true}, Point::turn) == 10);
  CHECK(count_points(1ms, {}, Point::none) == 1000);
}

TEST_CASE("a long kernel shares the point of a short one before it") {
  Spacing spacing;
  const PauseNeeds hurried{.preemptible = true, .hurried = true};
  CHECK(spacing.before(5us, hurried, false) == Point::preempt);
  CHECK(spacing.before(1ms, hurried, false) == Point::none);
  CHECK(spacing.before(1ms, hurried, true) == Point::none);
  CHECK(spacing.before(5us, hurried, false) == Point::preempt);
}

TEST_CASE("a kernel's time shrugs off a neighbour's time slice, and follows a real change") {
  const auto times = std::make_unique<KernelTimes>();
  const std::uint64_t key = mix(1, 2);
  CHECK(times->find(key).samples == 0);
  times->learn(key, 2ms, true);
  times->learn(key, 10us, true);
  CHECK(times->find(key).time == 10us);
  times->learn(key, 2ms, true);
  CHECK(times->find(key).time < 25us);
  for (int i = 0; i < 10; ++i) times->learn(key, 2ms, true);
  CHECK(times->find(key).time == 2ms);
  for (int i = 0; i < 10; ++i) times->learn(key, 5ms, false);
  CHECK(times->find(key).time == 2ms);
}

TEST_CASE("a few thousand kernels keep their times apart") {
  const auto times = std::make_unique<KernelTimes>();
  for (int i = 1; i <= 3000; ++i) times->learn(mix(0, i), i * 1us, true);
  int kept = 0;
  for (int i = 1; i <= 3000; ++i) kept += times->find(mix(0, i)).time == i * 1us ? 1 : 0;
  CHECK(kept > 2950);
}

TEST_CASE("a job saturates the GPU when it is always busy, with kernels of some length that fill its time") {
  Saturation saturation;
  CHECK(judge(saturation, {5, 30, 1ms}) == Saturates::no);
  CHECK(judge(saturation, {10, 200, 2ms}) == Saturates::no);
  CHECK(judge(saturation, {10, 50, 500us, 4}) == Saturates::no);
  CHECK(judge(saturation, {10, 15, std::nullopt}) == Saturates::perhaps);
  CHECK(judge(saturation, {10, 1, 40us, 2}) == Saturates::perhaps);
  CHECK(judge(saturation, {10, 15, 900us, 2}) == Saturates::yes);
  CHECK(judge(saturation, {8, 30, 1600us}) == Saturates::yes);
  CHECK(judge(saturation, {4, 30, 800us}) == Saturates::no);
}

TEST_CASE("jobs that fill the GPU only together are seldom made to take turns") {
  Saturation saturation;
  int in_turns = 0;
  for (int i = 0; i < 10'000; ++i) {
    const bool apart = saturation.verdict() == Saturates::yes;
    judge(saturation, apart ? Job{10, 0, 0us, 1} : Job{10, 2, 1ms, 2}, 1);
    in_turns += apart ? 1 : 0;
  }
  CHECK((in_turns > 0 && in_turns < 200));
}
