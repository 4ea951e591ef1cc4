// The thread that keeps the gate's timers, probes peers and reopens the pause word.
//
// It never calls the driver, nor takes a lock that is held across a driver call: such a call can block behind the very
// work that is paused. It outlives the exit handlers for the same reason.
#pragma once

#include "shim/gate/pacing/pause_words.hpp"
#include "shim/gate/pacing/slice_setter.hpp"
#include "shim/gate/permit/permit.hpp"
#include "shim/gate/permit/stream_trackers.hpp"
#include "shim/gate/permit/time_account.hpp"
#include "shim/gate/policy/siblings.hpp"
#include "shim/log/log.hpp"

namespace cugate::gate {

class Watcher {
 public:
  Watcher(Arbiter& arbiter, Permit& permit, StreamTrackers& trackers, TimeAccount& time_account,
          PauseWords& pause_words, SliceSetter& slices, log::Log& log)
      : arbiter_(arbiter),
        permit_(permit),
        trackers_(trackers),
        time_account_(time_account),
        pause_words_(pause_words),
        slices_(slices),
        log_(log) {}

  [[noreturn]] void run();

 private:
  void on_tick(Time now);
  void follow_board();
  void publish_totals(Time now);
  // Each returns when it wants to run again.
  Time review(Time now);
  Time follow_siblings(Time now);
  // Returns whether it found one dead or stopped.
  bool check_holders(Time now, bool reap);

  Arbiter& arbiter_;
  Permit& permit_;
  StreamTrackers& trackers_;
  TimeAccount& time_account_;
  PauseWords& pause_words_;
  SliceSetter& slices_;
  log::Log& log_;

  Siblings siblings_;
  Time tick_at_{}, probe_at_{}, survey_at_{};
  bool rejoin_failed_ = false;
};

}  // namespace cugate::gate
