// Which trackers stay on the list that is looked at. Their work is always done here, so no driver is needed.
#include "shim/gate/permit/stream_trackers.hpp"

#include "shim/gate/gate.hpp"
#include "tests/unit/catch.hpp"

using namespace cugate::gate;

namespace {

struct TwoStreams {
  // The trackers only carry the gate's address.
  alignas(Gate) std::byte no_gate[sizeof(Gate)]{};
  Gate& gate = *reinterpret_cast<Gate*>(no_gate);
  cugate::contexts::Contexts contexts;
  StreamTrackers trackers{gate, contexts};
  StreamTracker one{gate, 0}, other{gate, 1};

  void launch(StreamTracker& tracker) {
    trackers.keep_listed(tracker);
    tracker.launches.raise();
    tracker.records.raise();
    tracker.finished = tracker.records.get();
  }
  void sweep(bool in_call = false) {
    trackers.sweep([&] { return in_call; });
  }
};

}  // namespace

TEST_CASE_METHOD(TwoStreams, "a tracker leaves the list after a whole sweep of rest, and its launches still count") {
  launch(one);
  launch(other);
  sweep();
  CHECK(one.listed);
  launch(other);
  sweep();
  CHECK_FALSE(one.listed);
  CHECK(other.listed);
  CHECK(trackers.counts().launches == 3);

  // A count that only a listed tracker could add.
  one.graph_launches.raise();
  CHECK(trackers.counts().graph_launches == 0);
}

TEST_CASE_METHOD(TwoStreams, "a tracker that wakes is listed again, and is counted once") {
  launch(one);
  sweep();
  sweep();
  launch(one);
  CHECK(one.listed);
  CHECK(trackers.counts().launches == 2);
}

TEST_CASE_METHOD(TwoStreams, "no tracker leaves the list while a launch is under way") {
  launch(one);
  sweep();
  sweep(true);
  CHECK(one.listed);
}
