#include "shim/gate/policy/pause_reasons.hpp"

#include "shim/gate/policy/wait_forecast.hpp"
#include "tests/unit/catch.hpp"
#include "tests/unit/gate/machine.hpp"

using namespace cugate::gate;

TEST_CASE("a blocked process holds nobody back, but is still paused by a higher priority") {
  Machine machine;
  Member& holder = machine.add(50);
  Member& other = machine.add(0);
  machine.decide();
  holder.blocked = true;
  for (const int priority : {0, 50}) {
    other.priority = priority;
    machine.run(10ms);
    CHECK((machine.status(0) == Status::guest && machine.status(1) == Status::holding));
  }
  other.priority = 99;
  machine.run(10ms);
  CHECK(machine.status(0) == Status::waiting);
  other.priority = 0;
  holder.blocked = false;
  machine.decide();
  CHECK((machine.status(0) == Status::holding && machine.status(1) == Status::waiting));
}

TEST_CASE("a host-bound server lets a lower priority run only on a short slice that is seen to work") {
  Machine machine(0);
  Member& server = machine.add(50);
  server.host_bound = machine.snapshot.rules.slices_work = true;
  Member& trainer = machine.add(0);
  trainer.slice = 250us;
  Status expected = Status::waiting;
  SECTION("then") { expected = Status::holding; }
  SECTION("not unseen") { machine.snapshot.rules.slices_work = false; }
  SECTION("not on libcuda's slice") { trainer.slice = {}; }
  SECTION("not on one that gets nothing") { trainer.slice = 1us; }
  SECTION("not beside a dense server") { server.host_bound = false; }
  SECTION("not just before it waits") { server.near_wait = true; }
  SECTION("not where permits are counted") { machine.snapshot.rules.permits = 1; }
  machine.run(10ms);
  CHECK((machine.status(0) == Status::holding && machine.status(1) == expected));
}

TEST_CASE("beside a host-bound server, busy processes on short slices take turns behind each other") {
  Machine machine(0);
  machine.add(50).host_bound = machine.snapshot.rules.slices_work = true;
  for (int i = 0; i < 2; ++i) {
    Member& trainer = machine.add(0);
    trainer.slice = 250us;
    trainer.saturates = Saturates::perhaps;
  }
  machine.run(5ms);
  CHECK((machine.status(2) == Status::waiting && machine.decision.turns[2].behind == 1));
  machine.run(2s);
  CHECK((std::abs(machine.share(1) - 0.5) < 0.02 && machine.share(0) == 1));
}

TEST_CASE("short waits count at once where slices work, and elsewhere once they add up") {
  // The share of the waiting time in which the process counts as blocked. Looks are 50 us apart.
  const auto excused = [](Duration wait, Duration period, bool slices_work) {
    BlockTimer timer;
    int looks = 0, blocked = 0;
    for (Time now = 1s; now < 2s; now += 50us) {
      looks += now % period < wait ? 1 : 0;
      blocked += timer.add(now % period < wait, slices_work, now) ? 1 : 0;
    }
    return blocked * 100 / looks;
  };
  CHECK(excused(100us, 10ms, true) == 0);
  CHECK(excused(1ms, 20ms, true) == 85);
  CHECK(excused(2ms, 20ms, false) == 0);
  CHECK(excused(1ms, 2ms, false) > 80);
  CHECK(excused(19ms, 20ms, false) > 97);
}

TEST_CASE("a process is host-bound when its launches come more slowly than its kernels end") {
  HostBound verdict;
  CHECK_FALSE(verdict.add(5ms, 15ms, 10ms));
  CHECK(verdict.add(50ms, 150ms, 10ms));
  CHECK(verdict.add(120ms, 150ms, 10ms));
  CHECK_FALSE(verdict.add(190ms, 200ms, 10ms));
  CHECK_FALSE(verdict.add(120ms, 150ms, 10ms));
  CHECK_FALSE(verdict.add(300ms, 0ms, 10ms));
  // A verdict does not outlive the work that it was about.
  bool bound = verdict.add(50ms, 150ms, 10ms);
  CHECK(bound);
  for (int i = 0; i < 25; ++i) bound = verdict.add(2us, 0ms, 20ms);
  CHECK_FALSE(bound);
}

TEST_CASE("a decoder lets an interruptible kernel finish first, and nobody else waits") {
  Machine machine(0);
  machine.stops = false;
  machine.snapshot.rules.slices_work = true;
  Member &decoder = machine.add(50), &trainer = machine.add(0);
  decoder.wants = false;
  decoder.stepwise = true;
  decoder.saturates = Saturates::no;
  trainer.slice = 1us;
  machine.run(10ms);
  decoder.wants = true;
  SECTION("until it stands at a pause point") {
    CHECK(pause_needs(machine.snapshot, 1, machine.now).takes_turns);
    machine.run(1ms);
    CHECK((machine.status(0) == Status::waiting && machine.status(1) == Status::yielding));
    trainer.standing = true;
  }
  SECTION("for 5 ms at most") { machine.run(5ms); }
  SECTION("not for a long kernel") { trainer.long_kernel_at = machine.now; }
  SECTION("not on libcuda's slice") { trainer.slice = {}; }
  SECTION("not where slices are unproven") { machine.snapshot.rules.slices_work = false; }
  SECTION("not a server of single requests") { decoder.stepwise = false; }
  machine.decide();
  CHECK((machine.status(0) == Status::holding && machine.status(1) == Status::waiting));
}

TEST_CASE("two turns of many steps in a row make a process stepwise") {
  Stepwise verdict;
  CHECK_FALSE((verdict.add(17) || verdict.add(1) || verdict.add(17)));
  CHECK((verdict.add(17) && verdict.add(3) && verdict.add(17) && verdict.add(1)));
  CHECK_FALSE(verdict.add(1));
}

TEST_CASE("the waits at the end of each token are foreseen, even once the pause has made them short") {
  struct Tokens {
    int missed = 0;      // waits that came with the lower priority running
    int pauses = 0;      // of that one
    Duration longest{};  // of the time that it was paused in one token
  };
  // Plays 30 tokens, and counts the last 20. Each token's launches come at the next of the paces.
  const auto play = [](int launches, std::initializer_list<int> waits, const std::vector<Duration>& paces) {
    WaitForecast forecast;
    Time now = 1s;
    bool near = false;
    Tokens seen;
    for (std::size_t token = 0; token < 30; ++token) {
      if (token == 10) seen = {};
      Duration paused{};
      for (int i = 0; i < launches; ++i) {
        const bool missed = !near && std::count(waits.begin(), waits.end(), i) != 0;
        const Duration gap = missed ? 500us : paces[token % paces.size()];
        now += gap;
        paused += near ? gap : 0us;
        const bool was_near = std::exchange(near, forecast.add((i + 1) * 0x9E3779B97F4A7C15, missed, now));
        seen.missed += missed ? 1 : 0;
        seen.pauses += near && !was_near ? 1 : 0;
      }
      seen.longest = std::max(seen.longest, paused);
    }
    return seen;
  };
  SECTION("on a steady host") {
    const Tokens seen = play(500, {480, 485, 495}, {20us});
    CHECK((seen.missed == 0 && seen.pauses == 20 && seen.longest > 2ms && seen.longest < 2500us));
  }
  SECTION("on a host whose speed wanders") {
    const Tokens seen = play(500, {480, 485, 495}, {20us, 36us, 22us, 30us, 18us});
    CHECK((seen.missed == 0 && seen.pauses == 20 && seen.longest < 3ms));
  }
  SECTION("not where there are none") { CHECK(play(500, {}, {20us}).pauses == 0); }
  SECTION("not where the lower priority would never run") { CHECK(play(60, {10, 40}, {20us}).longest == 0us); }
}

TEST_CASE("a linger is learned where it covers the gaps between steps, and takes half the work's time at most") {
  // How many of 200 steps kept the permit, and the time spent lingering. A neighbour adds 2 ms to a gap.
  const auto play = [](Duration work, const auto& gap_before) {
    LearnedLinger linger;
    int kept = 0;
    Duration spent{};
    for (int step = 0; step < 200; ++step) {
      linger.worked(work);
      const Duration gap = gap_before(step);
      const bool keeps = gap <= linger.get();
      spent += std::min(gap, linger.get());
      kept += keeps ? 1 : 0;
      linger.resumed(keeps ? gap : gap + 2ms, keeps);
    }
    CHECK(spent <= 200 * work / 2);
    return std::pair(kept, spent);
  };
  const auto always = [](Duration gap) { return [gap](int) { return gap; }; };
  CHECK(play(3ms, always(700us)).first == 196);
  // The rest after a reply does not undo it.
  CHECK(play(3ms, [](int step) { return step % 20 == 19 ? Duration(50ms) : Duration(700us); }).first == 186);
  CHECK(play(4ms, always(4ms)).second == 0ms);
  // Trials that fail are rare.
  CHECK(play(200us, always(1900us)).second <= 12ms);
}
