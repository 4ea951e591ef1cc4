// The thread that sees the process's kernels end, and gives the permit back.
//
// It queries events that the launching threads recorded, in relaxed capture mode. It never queries a program's stream
// or synchronises a context. A launch that nobody waits for does not wake it, which would be a system call: such a
// permit goes back at the next slow poll, or as soon as somebody asks.
#pragma once

#include "shim/gate/lanes.hpp"
#include "shim/gate/permit.hpp"
#include "shim/gate/saturation.hpp"
#include "shim/gate/tally.hpp"

namespace cugate::gate {

class Completion {
 public:
  Completion(Arbiter& arbiter, Permit& permit, Lanes& lanes, KernelTimes& times, Tally& tally)
      : arbiter_(arbiter), permit_(permit), lanes_(lanes), times_(times), tally_(tally) {}

  [[noreturn]] void run();
  void set_linger(Duration linger) { linger_ = linger; }

 private:
  // Each returns how long to sleep.
  Duration poll();
  Duration finish(Activity activity, const board::Glance& seen, Time now);
  Duration interval(const board::Glance& seen, Activity activity, Time now) const;
  void sample(bool unfinished, const board::Summary& summary, Time now);

  Arbiter& arbiter_;
  Permit& permit_;
  Lanes& lanes_;
  KernelTimes& times_;
  Tally& tally_;
  std::atomic<Duration> linger_{};

  Activity last_activity_;
  Activity done_activity_;  // the work was first seen done under this value, at `done_at_`
  Time done_at_{};
  Saturation saturation_;
  Time sampled_at_ = board::now();
  Times sampled_times_;
  LaunchCounts sampled_counts_;
};

}  // namespace cugate::gate
