// The recent past, made from snapshots.
#pragma once

#include <deque>
#include <map>

#include "tools/cugate/live/snapshot.hpp"

namespace cugate::top {

// Fractions of some time.
struct Shares {
  double running = 0, paused = 0;
  double received = 0;  // GPU time. The totals that it comes from lag, so one reading can pass 1
};

class History {
 public:
  // Fractions from 0 to 1, oldest first, one for each snapshot.
  struct GpuTrace {
    std::deque<double> running, memory;
  };

  // Forgets the processes that are not in it.
  void add(const live::Snapshot& snapshot);

  const GpuTrace& of(const live::Gpu& gpu) const;
  const std::deque<Shares>& of(const live::Gpu& gpu, const live::Process& process) const;
  // Over the last few snapshots. None until there have been two.
  std::optional<Shares> lately(const live::Gpu& gpu, const live::Process& process) const;

 private:
  struct ProcessTrace {
    live::Meters meters;
    live::Duration gpu_time;
    std::deque<Shares> shares;
  };
  using Key = std::tuple<std::string, std::size_t, std::uint32_t>;
  static Key key_of(const live::Gpu& gpu, const live::Process& process);

  std::map<std::string, GpuTrace> gpus_;
  std::map<Key, ProcessTrace> processes_;
};

}  // namespace cugate::top
