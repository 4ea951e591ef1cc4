#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <stdexcept>
#include <thread>

#include "shim/base/call_barrier.hpp"
#include "shim/base/fork_handler.hpp"
#include "shim/base/job.hpp"
#include "shim/base/wait.hpp"
#include "tests/unit/catch.hpp"

using namespace cugate::base;
using namespace std::chrono_literals;

namespace {

int exit_code(pid_t child) {
  int status = 0;
  waitpid(child, &status, 0);
  return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

}  // namespace

TEST_CASE("a wait tests its condition even when the deadline has passed") {
  CHECK(wait_until(now() - 1s, [] { return true; }));
  CHECK_FALSE(wait_for(0s, [] { return false; }));
}

TEST_CASE("a wait that times out lasts until its deadline, polls ever more slowly and keeps errno") {
  const Time deadline = now() + 100ms;
  int tests = 0;
  errno = EDOM;
  const bool met = wait_until(deadline, [&] { return ++tests == 0; }, {10us, 1s});
  const int error = errno;
  CHECK_FALSE(met);
  CHECK(error == EDOM);
  CHECK(now() + 2us >= deadline);
  CHECK(tests < 100);
}

TEST_CASE("a wake that comes between the test and the sleep is not missed") {
  Futex futex;
  int tests = 0;
  const auto second_test = [&] {
    futex.wake();
    return ++tests == 2;
  };
  cugate::base::wait(second_test, woken_by(futex));
  CHECK(tests == 2);
}

TEST_CASE("time in which the process was stopped does not count towards a limit") {
  const pid_t child = fork();
  if (child == 0) {
    int tests = 0;
    const auto fourth_test = [&] {
      if (++tests == 1) raise(SIGSTOP);
      return tests == 4;
    };
    _exit(wait_for(300ms, fourth_test) ? 0 : 1);
  }
  waitpid(child, nullptr, WUNTRACED);
  cugate::base::sleep(400ms);
  kill(child, SIGCONT);
  CHECK(exit_code(child) == 0);
}

TEST_CASE("a barrier stays closed until its last closer lets go, and reports timeouts") {
  CallBarrier barrier;
  CallBarrier::Pass inside = barrier.try_enter();
  REQUIRE(inside);
  CallBarrier::Closure first = barrier.closed(), second = barrier.closed();
  CHECK_FALSE(barrier.wait_until_empty(now() + 1ms));
  inside.reset();
  CHECK(barrier.wait_until_empty(now()));
  first.reset();
  CHECK_FALSE(barrier.try_enter());
  CHECK_FALSE(barrier.has_held_a_call());
  CHECK_FALSE(barrier.enter(now() + 1ms));
  CHECK(barrier.has_held_a_call());
  second.reset();
  CHECK(barrier.try_enter());
  CHECK(barrier.is_empty());
}

TEST_CASE("a diversion stops only the quick way in") {
  CallBarrier barrier;
  const auto serial = barrier.serial();
  barrier.divert();
  CHECK_FALSE(barrier.enter_quickly());
  barrier.leave();
  CHECK(barrier.enter());
  barrier.end_diversion();
  CHECK(barrier.enter_quickly());
  CHECK_FALSE(barrier.is_empty());
  CHECK(barrier.serial() != serial);
}

TEST_CASE("no call is at work behind a barrier that is closed and empty") {
  CallBarrier barrier;
  std::atomic<int> calls{0};
  std::atomic<bool> stop{false};
  std::thread caller([&] {
    while (!stop.load()) {
      const CallBarrier::Pass pass = barrier.enter();
      ++calls;
    }
  });
  for (int round = 0; round < 20; ++round) {
    const CallBarrier::Closure closure = barrier.closed();
    CHECK(barrier.wait_until_empty(forever));
    const int before = calls.load();
    cugate::base::wait([&] { return barrier.has_held_a_call(); }, {1ms, 1ms});
    CHECK(calls.load() == before);
  }
  stop = true;
  caller.join();
}

TEST_CASE("a job hands over its exception, and has let go of what it owned by then") {
  auto owned = std::make_shared<int>();
  const std::weak_ptr<int> watched = owned;
  const Job failing = start_job([owned = std::move(owned)] { throw std::range_error("no"); });
  CHECK_THROWS_AS(failing.ends_within(forever), std::range_error);
  CHECK(watched.expired());
}

TEST_CASE("a job that is left behind runs on") {
  static std::atomic<bool> released{false}, ended{false};
  const auto hang = [] {
    cugate::base::wait([] { return released.load(); });
    ended = true;
  };
  CHECK_FALSE(start_job(hang).ends_within(1ms));
  released = true;
  CHECK(wait_for(30s, [] { return ended.load(); }));
}

TEST_CASE("a fork handler runs once, however often it is installed") {
  static int forks = 0;
  static constinit ForkHandler handler{.in_child = [] { ++forks; }};
  CHECK(handler.install());
  CHECK_FALSE(handler.install());
  const pid_t child = fork();
  if (child == 0) _exit(forks);
  CHECK(exit_code(child) == 1);
}
