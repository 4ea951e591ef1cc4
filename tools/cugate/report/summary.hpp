// All that a report knows. It grows with the number of processes, and not with the number of records.
#pragma once

#include <deque>
#include <map>

#include "tools/cugate/report/kernels.hpp"
#include "tools/cugate/report/timeline.hpp"

namespace cugate::report {

// Times are in microseconds, and sizes in bytes.

struct StartSettings {
  std::string reserve;   // its memory_reserve, as written
  bool grouped = false;  // so its limit is its group's
};

struct Process {
  int pid = 0;
  std::string name, user, label;
  StartSettings settings;
  bool shown = false;  // otherwise it is only somebody's neighbour
  Span seen;
  std::vector<std::size_t> lanes;
};

struct Blocker {
  int pid = 0;  // 0: all further processes of this name
  std::string name;
  double time = 0;
};

// One process on one GPU.
struct Lane {
  std::size_t process = 0, gpu = 0;
  std::int64_t priority = 0;
  double launches = 0, running = 0, paused = 0, throttled = 0, longest_wait = 0;
  std::vector<Blocker> behind;
  double worst_share = 0;  // of one sample, paused
  Time worst_at;

  double memory_peak = 0, memory_limit = 0, spilled_peak = 0;
  double spilled_time = 0;  // with any memory on the host
  double memory_wait = 0;   // for its reserve, an allocation or a restore
  double failed_allocations = 0, largest_failed = 0;
  bool over_quota = false;  // one of those passed its user's memory_quota
  double evictions = 0, evicted = 0;
  double unmanaged = 0, spilled = 0;  // in its last sample
};

struct Gpu {
  std::string uuid, name;
  bool shown = false;
  double capacity = 0, threshold = 0, used_peak = 0, unmanaged_peak = 0;
  Time peak_at;
  double evictions = 0, evicted = 0;
};

struct Summary {
  Span span;  // of the shown processes' records
  std::deque<Process> processes;
  std::deque<Lane> lanes;
  std::deque<Gpu> gpus;
  Tracks activity{60'000, Duration(0)};                  // by lane
  Tracks memory{10'000, std::chrono::milliseconds(50)};  // by GPU
  Marks marks;
  Kernels kernels;

  const Process& process(const Lane& lane) const { return processes[lane.process]; }
  double lifetime(const Lane& lane) const { return process(lane).seen.micros(); }
};

}  // namespace cugate::report
