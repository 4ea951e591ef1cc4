#include <cmath>

#include "tests/unit/catch.hpp"
#include "tests/unit/gate/machine.hpp"

using namespace cugate::gate;

TEST_CASE("nobody is paused while nobody waits") {
  Machine machine;
  machine.add();
  machine.run(10s);
  CHECK(machine.share(0) == 1);
}

TEST_CASE("a turn lasts a quantum, and the next starts when its work has stopped") {
  Machine machine;
  machine.stops = false;
  machine.add();
  machine.add();
  machine.run(19ms);
  CHECK(machine.status(0) == Status::holding);
  machine.run(500ms);
  CHECK(machine.status(0) == Status::yielding);
  CHECK(machine.status(1) == Status::waiting);
  CHECK(machine.decision.turns[1].behind == 0);
  machine.snapshot.members[0].standing = true;
  machine.decide();
  CHECK(machine.status(0) == Status::waiting);
  CHECK(machine.status(1) == Status::holding);
}

TEST_CASE("waiting for a long kernel to end needs few decisions") {
  Machine machine(2);
  machine.stops = false;
  for (int i = 0; i < 3; ++i) machine.add();
  machine.run(500ms);
  CHECK(machine.run(50 * machine.snapshot.rules.quantum) < 50 * 40);
}

TEST_CASE("automatic permits wait a quantum at most for a kernel that does not end") {
  Machine machine(0);
  machine.stops = false;
  machine.add();
  machine.add();
  machine.run(1s);
  CHECK(machine.share(1) > 0.9);
}

TEST_CASE("automatic permits hold back only those that saturate the GPU") {
  Machine machine(0);
  machine.add();
  machine.add();
  machine.add().saturates = Saturates::no;
  machine.add().saturates = Saturates::no;
  machine.run(2s);
  CHECK(std::abs(machine.share(0) - 0.5) < 0.02);
  CHECK(machine.share(2) == 1);
  CHECK(machine.share(3) == 1);
}

TEST_CASE("a process that drops its permit between steps still gets its weight") {
  Machine machine;
  Member& stepper = machine.add(0, 3000);
  machine.add();
  while (machine.now < Machine::start + 10s) {
    stepper.wants = true;
    for (const auto until = machine.decision.turns[0].running_us + 5000;
         machine.decision.turns[0].running_us < until;) {
      machine.run(100us);
    }
    stepper.wants = false;
    machine.run(200us);
  }
  const auto& turn = machine.decision.turns[0];
  CHECK(std::abs(turn.running_us / static_cast<double>(turn.running_us + turn.paused_us) - 0.75) < 0.01);
}

TEST_CASE("a long rest earns no long turn") {
  Machine machine;
  machine.add();
  machine.add();
  Member& late = machine.add();
  late.wants = false;
  machine.run(60s);
  late.wants = true;
  machine.run(1s);
  CHECK(machine.decision.turns[2].running_us < 380'000);
}

TEST_CASE("overdue turns go oldest first and take a tenth of a higher priority's time at most") {
  Machine machine;
  machine.add(50);
  for (int i = 0; i < 30; ++i) machine.add();
  machine.run(1990ms);
  CHECK(machine.share(1) == 0);
  machine.run(58s);
  double taken = 0;
  for (std::size_t i = 1; i <= 30; ++i) {
    CHECK(machine.share(i) > 0.0025);
    taken += machine.share(i);
  }
  CHECK(taken <= 0.1);
  CHECK(machine.share(0) == 1);
}

TEST_CASE("a silent process gets no turn and pauses nobody") {
  Machine machine;
  machine.add(50).heartbeat = machine.now;
  machine.add();
  machine.run(1900ms);
  CHECK(machine.status(1) == Status::waiting);
  machine.run(1s);
  CHECK(machine.status(0) == Status::waiting);
  CHECK(machine.status(1) == Status::holding);
}

TEST_CASE("a process that is aside pauses nobody and is not paused") {
  Machine machine;
  machine.add(50).bypass = true;
  machine.add();
  machine.add(-50).bypass = true;
  machine.run(1s);
  for (std::size_t i = 0; i < 3; ++i) CHECK(machine.share(i) == 1);
}

TEST_CASE("a permit on another GPU admits a job among equals, but not beside a higher priority") {
  Machine machine;
  Member& holder = machine.add();
  machine.add().holds_elsewhere = true;
  machine.decide();
  CHECK(machine.status(1) == Status::guest);
  holder.priority = 50;
  machine.decide();
  CHECK(machine.status(1) == Status::waiting);
}

TEST_CASE("a slot's new owner inherits nothing") {
  Machine machine;
  Member& first = machine.add();
  machine.run(1s);
  first.generation = 3;
  first.wants = false;
  machine.decide();
  CHECK(machine.decision.turns[0].running_us == 0);
}

TEST_CASE("pause points are needed only where the permit can be lost") {
  Machine machine(0);
  Member& self = machine.add();
  const auto mine = [&] { return pause_needs(machine.snapshot, 0, machine.now); };
  CHECK_FALSE(mine().needs_points());
  Member& other = machine.add(-50);
  CHECK_FALSE(mine().needs_points());
  other.priority = 0;
  CHECK(mine().takes_turns);
  other.saturates = Saturates::no;
  CHECK_FALSE(mine().needs_points());
  other.priority = 50;
  CHECK((mine().pressed && mine().hurried));
  self.slice = 1us;
  CHECK(mine().hurried);
  machine.snapshot.rules.slices_work = true;
  CHECK((mine().pressed && !mine().hurried));
  other.wants = false;
  CHECK((mine().preemptible && !mine().pressed && !mine().takes_turns));
  other.present = false;
  self.max_share = 300;
  CHECK(mine().takes_turns);
}
