// GPU time received, min_share, and the cap of a group.
#include <cmath>

#include "shim/gate/policy/gpu_time.hpp"
#include "shim/gate/policy/min_share.hpp"
#include "tests/unit/catch.hpp"
#include "tests/unit/gate/machine.hpp"

using namespace cugate::gate;

namespace {

// Gives slot 1 this min_share below a busy slot 0. Its kernels fill `load` of its time with a permit.
double share_below_a_busy_server(std::uint32_t share, double load, bool preempt) {
  Machine machine(0);
  machine.snapshot.rules.preempt = preempt;
  machine.add(50);
  Member& trainer = machine.add(0);
  MinShareAccount account;
  for (int i = 0; i < 2000; ++i) {
    const std::uint32_t before = machine.decision.turns[1].running_us;
    machine.run(2ms);
    const Duration running(machine.decision.turns[1].running_us - before);
    const auto received = std::chrono::duration_cast<GpuTime>(running * load);
    trainer.owed = account.add({running, 2ms - running, received, false, true}, share, 20ms);
  }
  return machine.share(1);
}

}  // namespace

TEST_CASE("min_share is GPU time received, under any priority") {
  for (const bool preempt : {true, false}) {
    CHECK(std::abs(share_below_a_busy_server(250, 1, preempt) - 0.25) < 0.01);
    CHECK(std::abs(share_below_a_busy_server(250, 0.8, preempt) * 0.8 - 0.25) < 0.01);
  }
  CHECK(share_below_a_busy_server(250, 0, true) < 0.51);
  CHECK(share_below_a_busy_server(800, 0.75, true) < 0.96);
}

TEST_CASE("min_share owes nothing to a job that has its share, or that nobody hinders") {
  MinShareAccount beside_a_server, light;
  bool owed = false;
  for (int i = 0; i < 1000; ++i) {
    owed |= beside_a_server.add({15ms, 4ms, 15ms, false, true}, 250, 20ms);
    owed |= light.add({10ms, 0ms, 100us, false, false}, 250, 20ms);
  }
  CHECK_FALSE(owed);
}

TEST_CASE("min_shares over 90% are scaled down among the active") {
  Machine machine;
  machine.add().min_share = 800;
  Member& other = machine.add();
  other.min_share = 400;
  CHECK((scaled_min_share(machine.snapshot, 0, machine.now) == 600 &&
         scaled_min_share(machine.snapshot, 1, machine.now) == 300));
  other.wants = false;
  CHECK(scaled_min_share(machine.snapshot, 0, machine.now) == 800);
}

TEST_CASE("a group has one cap, however its processes come and go") {
  for (const bool short_lived : {false, true}) {
    Machine machine(0);
    for (int i = 0; i < 8; ++i) machine.add().group = 7;
    machine.snapshot.members[3].max_share = 300;
    std::uint32_t ran = 0;
    for (int i = 0; i < 4000; ++i) {
      // One at a time has work.
      for (int slot = 0; slot < 8; ++slot) machine.snapshot.members[slot].wants = slot == i / 10 % 8;
      if (short_lived && i % 10 == 0) machine.snapshot.members[i / 10 % 8].generation += 2;
      share_caps(machine.snapshot);
      machine.decide();
      const std::uint32_t before = machine.decision.turns[i / 10 % 8].running_us;
      machine.run(1ms);
      ran += machine.decision.turns[i / 10 % 8].running_us - before;
    }
    CAPTURE(short_lived, ran);
    CHECK(std::abs(ran / 4e6 - 0.3) < 0.015);
  }
}

TEST_CASE("without preemption, a busy higher priority that drops its permit between steps keeps most of the GPU") {
  Machine machine(0);
  machine.snapshot.rules.preempt = false;
  Member& high = machine.add(50);
  machine.add(0);
  for (int step = 0; step < 200; ++step) {
    high.wants = true;
    for (const auto until = machine.decision.turns[0].running_us + 5000;
         machine.decision.turns[0].running_us < until;) {
      machine.run(100us);
    }
    high.wants = false;
    machine.run(300us);
  }
  CHECK(machine.share(0) > 0.9);
}

TEST_CASE("GPU time is the kernels' own, within what the neighbours left") {
  const auto second = [](GpuTimeMeter::Sample sample) {
    GpuTimeMeter meter;
    GpuTime sum{};
    for (int i = 0; i < 500; ++i) sum += meter.add(sample);
    return sum;
  };
  CHECK(second({2ms, true, 200us, 2, 900}) == 100ms);  // small kernels, though it always has a permit
  CHECK(second({2ms, true, 2ms, 2, 200}) == 800ms);    // long ones, whose times include the neighbour's
  CHECK(second({2ms, true, 2ms, 2, 1000}) == 500ms);
  CHECK(second({0ms, true, 2ms, 1, 0}) == 0ms);  // paused
  CHECK(second({2ms, true, std::nullopt, 1, 0}) == 1s);
  CHECK(second({2ms, false, std::nullopt, 1, 0}) == 0s);
}

TEST_CASE("a long kernel that was unknown counts when its time is known") {
  GpuTimeMeter meter;
  GpuTime sum = meter.add({2ms, true, 10us, 1, 0});
  for (int i = 0; i < 50; ++i) sum += meter.add({2ms, true, 0us, 1, 0});
  CHECK(sum + meter.add({2ms, false, 99'990us, 1, 0}) == 100ms);
}
