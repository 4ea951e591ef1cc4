// Seeded: a failure names its seed.
#include <cmath>
#include <random>
#include <set>

#include "tests/unit/catch.hpp"
#include "tests/unit/gate/machine.hpp"

using namespace cugate::gate;

namespace {

struct Dice {
  std::mt19937 engine;
  int operator()(int least, int most) { return std::uniform_int_distribution(least, most)(engine); }
};

void disturb(Machine& machine, Dice& dice) {
  const std::size_t slot = dice(0, static_cast<int>(machine.snapshot.count) - 1);
  Member& member = machine.snapshot.members[slot];
  switch (dice(0, 9)) {
    case 0:
      member.present = !member.present;
      member.generation += 2;
      break;
    case 1:
      member.stopped_turn = machine.decision.turns[slot].since;
      break;
    case 2:
      member.saturates = static_cast<Saturates>(dice(0, 2));
      break;
    case 3:
      member.blocked = dice(0, 3) == 0;
      break;
    case 4:
    case 5:
      member.wants = !member.wants;
      break;
    default:
      machine.now += Duration(dice(0, 15'000));
  }
}

// Empty if the decision keeps the rules.
std::string fault(const Machine& machine) {
  const Rules& rules = machine.snapshot.rules;
  std::set<std::pair<int, std::uint64_t>> units;
  int top = INT32_MIN;
  int overdue = 0;
  bool anyone_runs = false;
  for (std::size_t i = 0; i < machine.snapshot.count; ++i) {
    const Member& member = machine.snapshot.members[i];
    const Status status = machine.status(i);
    if ((status == Status::idle) != (!member.present || !member.wants))
      return "idle is not the same as wanting nothing";
    if (status == Status::guest && !member.blocked) return "a guest for no reason";
    if (status != Status::idle && !member.blocked) top = std::max(top, member.priority);
    const bool counts = rules.permits != 0 ? status == Status::holding || status == Status::yielding
                                           : status == Status::holding && member.saturates == Saturates::yes;
    if (counts) units.emplace(member.priority, member.group != 0 ? member.group : 100 + i);
    overdue += status == Status::overdue ? 1 : 0;
    anyone_runs |= uses_gpu(status);
  }
  if (units.size() > std::max(rules.permits, 1U)) return "more holders than permits";
  if (overdue > 1) return "two overdue turns at once";
  if (top != INT32_MIN && !anyone_runs) return "the GPU idles while somebody waits";
  for (std::size_t i = 0; rules.preempt && i < machine.snapshot.count; ++i) {
    const bool has_permit = machine.status(i) == Status::holding || machine.status(i) == Status::yielding;
    if (has_permit && machine.snapshot.members[i].priority < top) return "a lower priority was not paused";
  }
  const auto& summary = machine.decision.summary;
  if (summary.waiting != 0 && summary.reviewer >= summary.count) return "somebody waits and nobody keeps the timer";
  return "";
}

}  // namespace

TEST_CASE("every decision keeps the rules, whatever happens between them") {
  for (unsigned seed = 0; seed < 150; ++seed) {
    Dice dice{std::mt19937(seed)};
    Machine machine(dice(0, 3));
    machine.snapshot.rules.preempt = dice(0, 1) != 0;
    machine.snapshot.rules.max_wait = 100ms;
    for (int i = dice(1, 9); i > 0; --i) machine.add(dice(0, 2), dice(1, 5) * 500).group = dice(0, 3) / 2 * dice(1, 2);
    std::string found;
    int step = 0;
    for (; step < 400 && found.empty(); ++step) {
      disturb(machine, dice);
      machine.decide();
      found = fault(machine);
    }
    CAPTURE(seed, step, found);
    REQUIRE(found.empty());
  }
}

TEST_CASE("parties that always want the GPU get it in proportion to their weights") {
  for (unsigned seed = 0; seed < 20; ++seed) {
    Dice dice{std::mt19937(seed)};
    Machine machine(dice(0, 1));
    double total = 0;
    for (int i = dice(2, 6); i > 0; --i) total += machine.add(0, dice(1, 8) * 500).weight;
    // A group has one weight however many it is.
    machine.snapshot.members[0].group = machine.add(0, machine.snapshot.members[0].weight).group = 7;
    machine.run(20s);
    for (std::size_t i = 0; i < machine.snapshot.count; ++i) {
      CAPTURE(seed, i);
      CHECK(std::abs(machine.share(i) * total / machine.snapshot.members[i].weight - 1) < 0.05);
    }
  }
}

TEST_CASE("max_share holds over every second, alone or in company") {
  for (unsigned seed = 0; seed < 20; ++seed) {
    Dice dice{std::mt19937(seed)};
    Machine machine;
    const double cap = (machine.add(dice(0, 1)).max_share = dice(20, 450)) / 1000.0;
    if (dice(0, 1) != 0) machine.add();
    for (int second = 0; second < 4; ++second) {
      const auto before = machine.decision.turns[0].running_us;
      machine.run(1s);
      CAPTURE(seed, second, cap);
      CHECK(std::abs((machine.decision.turns[0].running_us - before) / 1e6 - cap) <= cap / 10 + 0.001);
    }
  }
}

TEST_CASE("the policy recovers from a damaged decision") {
  for (unsigned seed = 0; seed < 50; ++seed) {
    Dice dice{std::mt19937(seed)};
    Machine machine;
    for (int i = 0; i < 3; ++i) machine.add();
    machine.run(100ms);
    auto* bytes = reinterpret_cast<unsigned char*>(&machine.decision);
    for (int i = 0; i < 40; ++i) bytes[dice(0, 4 * 32 - 1)] = dice(0, 255);
    machine.decision.summary.count = 3;  // the store bounds this
    machine.run(10s);
    CAPTURE(seed);
    CHECK(fault(machine).empty());
    const auto before = machine.decision.turns[0].running_us;
    machine.run(3s);
    CHECK(std::abs((machine.decision.turns[0].running_us - before) / 1e6 - 1) < 0.1);
  }
}
