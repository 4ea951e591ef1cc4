#include "shim/evict/launch_hold.hpp"

#include "shim/ledger/evictor_thread.hpp"
#include "tests/unit/catch.hpp"

using namespace cugate;
using namespace cugate::evict;

namespace {

struct Held {
  ProgramActivity activity;
  LaunchHold hold{activity};

  Quiescence begin() {
    return {hold, std::chrono::hours(1), [] { return false; }};
  }
};

}  // namespace

TEST_CASE_METHOD(Held, "Launches are diverted only while a quiescence lasts") {
  CHECK_FALSE(hold.diverts());
  {
    Quiescence quiescence = begin();
    CHECK(quiescence.holds());
    CHECK(hold.diverts());
  }
  CHECK_FALSE(hold.diverts());
}

TEST_CASE_METHOD(Held, "A launch that is held for too long goes on, and every evictor learns of it") {
  Quiescence first = begin(), second = begin();
  hold.pass();
  CHECK_FALSE(first.holds());
  CHECK_FALSE(second.holds());
}

TEST_CASE_METHOD(Held, "An evictor's own launch breaks nothing") {
  Quiescence quiescence = begin();
  ledger::EvictorThread state;
  ledger::this_evictor_thread = &state;
  hold.pass();
  ledger::this_evictor_thread = nullptr;
  CHECK(quiescence.holds());
}

TEST_CASE_METHOD(Held, "A copy or a fill ends idleness, though no gate sees it") {
  const Time before = base::now();
  CHECK(activity.idle_for() >= before);
  activity.device_calls().enter().reset();
  const Duration idle = activity.idle_for(0);
  CHECK(idle <= base::now() - before);
}
