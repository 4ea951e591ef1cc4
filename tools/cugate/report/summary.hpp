// All that a report knows. It grows with the number of processes, and not with the number of records.
#pragma once

#include <array>
#include <deque>
#include <map>

#include "shim/base/latencies.hpp"
#include "tools/cugate/report/kernels.hpp"
#include "tools/cugate/report/sample.hpp"
#include "tools/cugate/report/settings.hpp"
#include "tools/cugate/report/strangers.hpp"
#include "tools/cugate/report/timeline.hpp"
#include "tools/cugate/text/time_spent.hpp"

namespace cugate::report {

// Times are in microseconds, and sizes in bytes.

struct Process {
  int pid = 0;
  std::string name, user, label;
  Settings settings;
  bool shown = false;  // otherwise it is only somebody's neighbour
  bool exited = false;
  Span seen;
  std::vector<std::size_t> lanes;

  // An idle process is there for a while after its last record.
  Span perhaps_there() const { return {seen.start, exited ? seen.end : seen.end + Scope::longest_silence}; }
};

struct Blocker {
  int pid = 0;  // 0: all further processes of this name, or programs without cugate
  std::string name;
  std::array<double, board::loss_names.size()> lost{};  // by Loss
  double delay = 0;                                     // of requests, in any way

  double by(Loss loss) const { return lost.at(static_cast<std::size_t>(loss)); }
  double on_gpu() const { return by(Loss::paused) + by(Loss::switched_out); }
};

// The allocations that failed.
struct Failures {
  double count = 0, largest = 0;
  Time last_at;
  std::string outcome;  // of the last, as are the rest
  double held = 0;      // by the process itself
  int holder = -1;      // the largest of the others, in the lane's `behind`
  double holder_memory = 0;
};

// One process on one GPU.
struct Lane {
  std::size_t process = 0, gpu = 0;
  std::int64_t priority = 0;
  double launches = 0, running = 0, paused = 0, throttled = 0, switched = 0, longest_wait = 0;
  double received = 0;    // GPU time, or in a log that lacks it the time with a permit
  bool measured = false;  // the log has it
  std::vector<Blocker> behind;
  double worst_share = 0;  // of one sample, lost on the GPU
  Time worst_at;
  Time launched_at;      // the end of the last sample with a launch
  double stuck_for = 0;  // up to its last sample, with a launch unfinished and no new one

  base::Latencies requests;
  Span serving;  // from the first of them to the last
  double untimed_requests = 0;

  double memory_peak = 0, memory_limit = 0, spilled_peak = 0;
  double spilled_time = 0;  // with any memory on the host
  // For its reserve, an allocation or a restore. The events are all that 0.1.0 has, and miss a wait that never ended.
  double sampled_memory_wait = 0, logged_memory_wait = 0;
  double wanted = 0, spilled = 0;  // in its last sample
  bool wants_reserve = false;
  Failures failures;
  double evictions = 0, evicted = 0;

  double memory_wait() const { return std::max(sampled_memory_wait, logged_memory_wait); }
  text::TimeSpent spent() const { return {received, switched, paused - throttled, throttled, memory_wait()}; }
  bool serves() const { return base::is_service(requests.total().count, requests.total().time, serving.micros()); }
};

struct Gpu {
  std::string uuid, name;
  bool shown = false;
  double capacity = 0, threshold = 0, used_peak = 0;
  Strangers strangers;
  Time peak_at;
  double evictions = 0, evicted = 0;
};

struct Summary {
  Span span;  // of the shown processes' records
  std::deque<Process> processes;
  std::deque<Lane> lanes;
  std::deque<Gpu> gpus;
  std::multimap<int, std::size_t> lanes_by_pid;
  Tracks<Cell> activity{60'000, Duration(0)};                  // by lane
  Tracks<RequestCell> requests{10'000, Duration(0)};           // by lane
  Tracks<Cell> memory{10'000, std::chrono::milliseconds(50)};  // by GPU
  Marks marks;
  Kernels kernels;

  const Process& process(const Lane& lane) const { return processes[lane.process]; }
  double lifetime(const Lane& lane) const { return process(lane).seen.micros(); }
  double reserve(const Lane& lane) const { return process(lane).settings.reserved(gpus[lane.gpu].capacity); }
  text::TimeSpent shares(const Lane& lane) const { return lane.spent().shares_of(lifetime(lane)); }
  bool are_neighbours(const Lane& one, const Lane& other) const {
    return one.gpu == other.gpu && &one != &other &&
           !process(one).perhaps_there().within(process(other).perhaps_there()).empty();
  }
  // Null if its log was not read.
  const Lane* lane_of(const Blocker& blocker, const Lane& beside) const {
    for (auto [next, end] = lanes_by_pid.equal_range(blocker.pid); next != end; ++next) {
      const Lane& lane = lanes[next->second];
      if (process(lane).name == blocker.name && are_neighbours(lane, beside)) return &lane;
    }
    return nullptr;
  }
};

}  // namespace cugate::report
