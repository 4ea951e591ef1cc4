// Who is on each GPU at one moment, from the boards and, where it is installed, NVML.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "shim/base/latencies.hpp"
#include "shim/board/board.hpp"
#include "tools/cugate/text/time_spent.hpp"

namespace cugate::live {

using base::Duration;

enum class State { running, waiting, throttled, queued, memory, idle, stopped };
inline constexpr std::array<std::string_view, 7> state_names{"running", "waiting", "throttled", "queued",
                                                             "memory",  "idle",    "stopped"};
inline std::string_view name_of(State state) { return state_names.at(static_cast<std::size_t>(state)); }

// A process that has cost another time. It may have ended.
struct Neighbour {
  int pid = 0;  // in its own namespace; 0 for programs without cugate
  std::string name;
};

struct Requests {
  struct Quantile {
    Duration time{}, delay{};  // the latter is the part that neighbours caused
  };
  std::uint64_t count = 0;
  std::array<std::uint64_t, board::request_bounds.size()> under_bound{};
  Duration time{}, delay{};
  std::uint64_t recent = 0;  // the rest is about those
  Duration recent_time{}, recent_rest{};
  Quantile p50, p99;
  std::optional<Neighbour> behind;

  bool are_regular() const { return base::is_service(count, recent_time, 1.0 * recent_time + recent_rest); }
};

// One process on one GPU's board. Its totals lag by up to 200 ms.
struct Process {
  std::size_t slot = 0;
  std::uint32_t occupant = 0;  // tells it from the slot's next owner
  int pid = 0;                 // in its own namespace
  std::uint64_t pid_namespace = 0;
  std::optional<int> local_pid;  // in ours, if known
  std::string name, user, label, profile, group;

  State state = State::idle;
  std::optional<std::size_t> behind;  // the slot that it waits for
  int priority = 0;
  double weight = 1, min_share = 0, max_share = 1;
  std::optional<Duration> time_slice;  // of its kernels; none: libcuda's own

  base::Time counted_at{};  // the moment of its totals
  std::uint64_t launches = 0;
  Duration age{}, idle{}, running{}, busy{}, paused{};
  Duration gpu_time{};  // received
  Duration switched{}, throttled{}, memory_wait{};
  std::array<std::optional<Neighbour>, board::loss_names.size()> mostly;  // who has cost it most, by board::Loss
  std::optional<Neighbour> lately;                                        // and in the last second
  Requests requests;
  std::uint64_t memory = 0, memory_peak = 0, memory_limit = 0, memory_reserve = 0, spilled = 0;
  std::uint64_t memory_wanted = 0;  // while it waits for memory
  std::uint64_t spillable = 0, immovable = 0;
  std::array<std::uint64_t, board::memory_kind_names.size()> memory_kinds{};  // the parts of `memory`

  // In microseconds, since it joined.
  text::TimeSpent spent() const;
  int shown_pid() const { return local_pid.value_or(pid); }
  // "NAME[PID]"
  std::string title() const { return name + '[' + std::to_string(shown_pid()) + ']'; }
  bool is(const Process& other) const { return pid == other.pid && pid_namespace == other.pid_namespace; }
};

// A program that uses the GPU and is not on this board.
struct Stranger {
  std::optional<int> pid;  // none if it runs in a PID namespace that we cannot see into
  std::string name, user;
  std::uint64_t memory = 0;
};

struct Gpu {
  std::optional<int> index;     // NVML's, as nvidia-smi shows it
  std::optional<int> instance;  // for a MIG instance, its index on that card
  std::string uuid, name;
  std::shared_ptr<const board::Board> board;  // null until a process has used the GPU under cugate

  // The board's, or else those that our config would give it.
  std::optional<int> permits;  // none: auto
  bool preempt = true, time_slices = true;
  Duration quantum{}, max_wait{};
  std::uint64_t threshold = 0, target = 0;

  bool time_slices_seen = false;  // a process on the board has seen a short slice take effect
  std::uint64_t used = 0, capacity = 0;
  std::vector<Process> processes;  // by slot
  std::vector<Stranger> strangers;
  std::vector<std::filesystem::path> other_boards;  // the directories of those that are in use elsewhere

  // "0", or "0:2" for a MIG instance, as NVIDIA_VISIBLE_DEVICES has them. Empty without NVML.
  std::string number() const;
  // "GPU" and its number, or else the start of the UUID.
  std::string title() const;
  const Process* in_slot(std::size_t slot) const;
  std::size_t count(State state) const;
  // Of the capacity.
  double share_of(std::uint64_t bytes) const;
  // Memory in use that no managed process accounts for.
  std::uint64_t unmanaged_memory() const;
};

struct Snapshot {
  std::filesystem::path dir;
  std::vector<Gpu> gpus;
  std::vector<std::string> problems;  // boards that could not be read

  // One line, "what is wrong; what to do", if any GPU has boards in use elsewhere. Otherwise empty.
  std::string other_boards_warning() const;
};

// Vacates the slots of dead processes first. Creates nothing.
Snapshot take_snapshot();

}  // namespace cugate::live
