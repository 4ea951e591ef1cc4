// Time switched out, and the timing of requests.
#include "shim/gate/permit/requests.hpp"

#include <cmath>

#include "shim/gate/policy/switch_meter.hpp"
#include "tests/unit/catch.hpp"
#include "tests/unit/gate/machine.hpp"

using namespace cugate::gate;

namespace {

// Of 400 ms beside a neighbour, with a kernel always unfinished and a quarter of the GPU received.
GpuTime switched_out(bool launches) {
  SwitchMeter meter;
  GpuTime switched{};
  for (Time now = 4ms; now <= 400ms; now += 4ms) {
    meter.look({}, launches, now);
    if (meter.wants_second_look()) meter.look({}, launches, now + SwitchMeter::second_look);
    switched += meter.add({4ms, 1ms, true, false});
  }
  return switched;
}

// One launch at 1 s, whose work takes `length`. The look after that comes `late`.
Burst timed_burst(Duration length, Duration late = {}) {
  BurstTimer timer;
  Time now = 1s + 20us;
  timer.look(1s, 1s, true, now);
  while (now < 1s + length) {
    timer.saw_work();
    now += BurstTimer::interval(now - 1s);
    timer.look(1s, 1s, false, now < 1s + length ? now : now + late);
  }
  return timer.end();
}

Blocker blocker(Loss loss, Duration time) {
  Blocker result{7, "train.py"};
  result.lost.at(static_cast<std::size_t>(loss)) = time;
  return result;
}

}  // namespace

TEST_CASE("a program is switched out only while it makes no launch") {
  CHECK(switched_out(false) == 300ms);
  CHECK(switched_out(true) == 0ms);
}

TEST_CASE("GPU time that is counted late is taken off the time switched out") {
  SwitchMeter meter;
  GpuTime switched{};
  Time now{};
  for (int step = 0; step < 100; ++step) {
    for (const GpuTime received : {0ms, 6ms}) {
      meter.look({}, false, now += 4ms);
      switched += meter.add({4ms, received, true, false});
    }
  }
  CHECK(std::chrono::abs(switched - 200ms) <= 2ms);
}

TEST_CASE("a paused neighbour is blamed for no more than it can have taken") {
  SwitchMeter meter;
  meter.paused_lower(true);
  meter.look({}, false, 50ms);
  CHECK(meter.add({50ms, 10ms, false, false}) == 2ms);
}

TEST_CASE("a burst of any length is timed within a twentieth, unless a look comes late") {
  for (Duration length = 600us; length < 4s; length = length * 9 / 8) {
    const Burst burst = timed_burst(length);
    CHECK(burst.timed);
    CHECK(std::chrono::abs(burst.ended - burst.began - length) <= length / 20);
  }
  CHECK_FALSE(timed_burst(1ms, 3ms).timed);

  BurstTimer across_a_rest;
  across_a_rest.look(1s, 1s, true, 1s + 50us);
  across_a_rest.look(1s, 1s, true, 1s + 6ms);
  across_a_rest.saw_work();
  across_a_rest.look(1s, 1s, false, 1s + 6100us);
  CHECK_FALSE(across_a_rest.end().timed);
}

TEST_CASE("a request spans short gaps and the wait for memory before it, and counts once") {
  Requests requests;
  requests.waited(100ms, 400ms, blocker(Loss::memory, 300ms));  // while it loaded
  requests.waited(900ms, 999ms, blocker(Loss::memory, 99ms));
  requests.blame(blocker(Loss::paused, 3ms));
  requests.work_ended({1s, 1005ms, true});
  requests.close(1s, true, 1006ms);
  requests.close(500ms, true, 1006ms);  // by a thread that was held up since before this burst
  requests.blame(blocker(Loss::switched_out, 2ms));
  requests.work_ended({1s, 1010ms, true});
  requests.work_ended({2s, 2004ms, false});
  requests.close(2s, true, 3s);
  const RequestBatch batch = requests.take_batch();
  CHECK((batch.latencies.total().count == 1 && batch.untimed == 1));
  CHECK((batch.slowest.length() == 110ms && batch.slowest.delay() == 104ms));
}

TEST_CASE("a trainer's hiccups are no requests, however many bursts its start had") {
  const auto serves = [](Duration work, Duration rest) {
    Requests requests;
    cugate::board::Account::Requests shared{};
    Time now = 1h;
    for (int burst = 0; burst < 40; ++burst) {
      const Time began = now += burst < 20 ? 10ms : rest;
      requests.work_ended({began, now += burst < 20 ? 1ms : work, true});
      requests.publish(shared, now);
    }
    const Duration time = shared.recent_time, all = time + shared.recent_rest.load();
    return cugate::base::is_service(shared.count.load(), time, all);
  };
  CHECK_FALSE(serves(4s, 50ms));
  CHECK((serves(4s, 1s) && serves(4ms, 3ms) && serves(4ms, 60s)));
}

TEST_CASE("quantiles are within a bucket of the true ones") {
  cugate::base::Latencies latencies;
  for (int i = 1; i <= 1000; ++i) latencies.add({1, 100.0 * i, i > 900 ? 50.0 * i : 0});
  CHECK(std::abs(latencies.quantile(0.5).time / 50'000 - 1) < 0.04);
  CHECK(std::abs(latencies.quantile(0.99).time / 99'000 - 1) < 0.04);
  CHECK((latencies.quantile(0.5).delay == 0 && latencies.quantile(0.99).delay > 45'000));
}
