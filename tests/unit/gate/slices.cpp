#include "shim/gate/policy/slices.hpp"

#include <random>

#include "shim/gate/policy/strangers.hpp"
#include "tests/unit/catch.hpp"
#include "tests/unit/gate/machine.hpp"

using namespace cugate::gate;

namespace {

constexpr Duration drivers{};

// A server between two requests, and a trainer.
struct Pair : Machine {
  Pair() : Machine(0) {
    server.wants = false;
    server.saturates = Saturates::no;
    server.last_active = now;
  }
  Duration slice(std::size_t slot) {
    decide();
    return choose_slices(snapshot, decision, slot, around, now).compute;
  }

  Member& server = add(50);
  Member& trainer = add(0);
  Surroundings around{Strangers::none};
};

}  // namespace

TEST_CASE("the highest active priority gets a long slice, and the one below it next to none") {
  Pair pair;
  CHECK(pair.slice(0) == 10ms);
  CHECK(pair.slice(1) == 1us);
  pair.around.display = true;
  CHECK(pair.slice(0) == 4ms);
}

TEST_CASE("libcuda's slices come back") {
  Pair pair;
  SECTION("among equals") { pair.trainer.priority = 50; }
  SECTION("when the config says so") { pair.snapshot.rules.time_slices = false; }
  SECTION("without preemption") { pair.snapshot.rules.preempt = false; }
  SECTION("beside a busy stranger") { pair.around.strangers = Strangers::busy; }
  SECTION("when the server has long been idle") { pair.now += 61s; }
  SECTION("when the server has gone") { pair.server.present = false; }
  SECTION("when the server is stopped") { pair.server.heartbeat = pair.now - 1s; }
  SECTION("when the trainer is stopped") { pair.trainer.heartbeat = pair.now - 1s; }
  SECTION("while min_share owes turns") { pair.trainer.owed_at = pair.now; }
  CHECK(pair.slice(0) == drivers);
  CHECK(pair.slice(1) == drivers);
}

TEST_CASE("a slice goes below 250 us only where nothing could starve it") {
  Pair pair;
  SECTION("an idle stranger") { pair.around.strangers = Strangers::idle; }
  SECTION("a second lower process") { pair.add(-50); }
  SECTION("a stopped member") { pair.add(50).heartbeat = pair.now - 1s; }
  SECTION("no progress for a while") { pair.around.stalled = true; }
  SECTION("a min_share") { pair.trainer.min_share = 100; }
  SECTION("a server that leaves gaps") { pair.server.host_bound = true; }
  SECTION("a server that pauses nobody") { pair.server.wants = pair.server.bypass = true; }
  SECTION("a server that never rests") {
    pair.server.wants = true;
    pair.run(600ms);
  }
  CHECK(pair.slice(1) == 250us);
}

TEST_CASE("a rare request keeps its slices only while they cost nothing") {
  Pair pair;
  pair.now += 30s;
  CHECK(pair.slice(1) == 1us);
  pair.add(0);
  CHECK(pair.slice(1) == drivers);
}

TEST_CASE("an overdue turn has libcuda's slice before it starts") {
  Pair pair;
  pair.server.wants = true;
  pair.run(1800ms);
  CHECK(pair.status(1) == Status::waiting);
  CHECK(pair.slice(1) == drivers);
}

TEST_CASE("an overdue turn does not cost a process its place in a host-bound server's gaps") {
  Pair pair;
  pair.snapshot.rules.max_wait = 100ms;
  pair.server.wants = pair.server.host_bound = pair.snapshot.rules.slices_work = true;
  pair.run(1s);
  CHECK(pair.slice(1) == gap_slice);
}

TEST_CASE("a busy process gets no long slice beside an equal") {
  Pair pair;
  pair.add(50);
  CHECK(pair.slice(0) == 10ms);
  CHECK(pair.slice(2) == drivers);
}

TEST_CASE("busy processes of one group get slices on which they can share the GPU") {
  Pair pair;
  pair.trainer.group = pair.add(0).group = 7;
  CHECK(pair.slice(1) == joint_slice);
}

TEST_CASE("the way back to libcuda's slice is never put off") {
  CHECK((is_relaxation(1us, 250us) && is_relaxation(250us, drivers) && is_relaxation(10ms, drivers)));
  CHECK((is_relaxation(10ms, 4ms) && is_relaxation(1us, 10ms)));
  CHECK_FALSE((is_relaxation(drivers, 1us) || is_relaxation(250us, 1us) || is_relaxation(drivers, 10ms)));
}

TEST_CASE("slices keep the safety rules on any board") {
  int least = 0, longest = 0;
  for (unsigned seed = 0; seed < 3000; ++seed) {
    std::mt19937 dice(seed);
    Machine machine(dice() % 3);
    for (unsigned i = 2 + dice() % 3; i > 0; --i) {
      Member& member = machine.add(static_cast<int>(dice() % 3));
      member.wants = dice() % 2 != 0;
      member.last_active = machine.now - 1s * (dice() % 4 * 25);
      member.saturates = static_cast<Saturates>(dice() % 3);
      if (dice() % 8 == 0) member.heartbeat = machine.now - 1s;
    }
    machine.decide();
    const Surroundings around{static_cast<Strangers>(dice() % 4), dice() % 2 != 0};
    for (std::size_t i = 0; i < machine.snapshot.count; ++i) {
      const Duration slice = choose_slices(machine.snapshot, machine.decision, i, around, machine.now).compute;
      const bool tiny = slice != drivers && slice < 250us;
      least += tiny ? 1 : 0;
      longest += slice > 2048us ? 1 : 0;
      bool safe = slice <= (around.display ? 4ms : 10ms) && (slice == drivers || around.strangers != Strangers::busy);
      safe &= !tiny || around.strangers == Strangers::none;
      for (std::size_t j = 0; j < machine.snapshot.count; ++j) {
        const Member &self = machine.snapshot.members[i], &other = machine.snapshot.members[j];
        const bool stopped = other.heartbeat < machine.now;
        if (j != i && tiny) safe &= !stopped && (!other.wants || other.priority > self.priority);
        if (slice > 2048us) safe &= stopped || !other.wants || other.priority <= self.priority;
      }
      if (!safe) FAIL("seed " << seed << ", slot " << i << ", slice " << slice.count());
    }
  }
  CHECK((least > 20 && longest > 200));
}

TEST_CASE("strangers are told from members, also across PID namespaces") {
  constexpr std::uint64_t gib = 1 << 30;
  const auto outcome = [](const StrangerCount& count) {
    return count.hidden ? -1 : static_cast<int>(count.suspects.size());
  };
  CHECK(outcome(count_strangers({{1, gib}, {2, gib}}, {{1, 0}, {2, 0}}, 2 * gib)) == 0);
  CHECK(count_strangers({{1, gib}, {9, gib}}, {{1, 0}}, 2 * gib).suspects == std::vector{9});
  // NVML gives the host's PIDs.
  CHECK(outcome(count_strangers({{71, gib}, {72, gib}}, {{1, 0}, {{}, 0}}, 2 * gib)) == 0);
  CHECK(outcome(count_strangers({{71, gib}, {72, gib}, {73, gib}}, {{1, 0}, {{}, 0}}, 3 * gib)) == 3);
  // NVML lists this container alone.
  CHECK(outcome(count_strangers({{1, gib}}, {{1, gib}, {{}, gib}}, 2 * gib)) == 0);
  CHECK(outcome(count_strangers({{1, gib}}, {{1, gib}, {{}, gib}}, 3 * gib)) == -1);
  CHECK(outcome(count_strangers({{1, gib}, {9, gib}}, {{1, gib}, {{}, gib}}, 3 * gib)) == 1);
}
