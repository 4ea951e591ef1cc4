// Which processes a command means, and whether its caller may act on them. That guards against mistakes, and is no
// security boundary: every member of a board can write all of it.
#pragma once

#include "tools/cugate/live/snapshot.hpp"

namespace cugate::live {

// One process on one GPU. It points into a snapshot.
struct Place {
  const Gpu* gpu;
  const Process* process;

  board::Tenancy& tenancy() const { return gpu->board->layout().slots[process->slot].tenancy; }
  // Whether the process still has the slot. Asks the kernel.
  bool is_held() const;
};

// Every GPU that the process is on.
std::vector<Place> places_of(const Snapshot& snapshot, const Process& process);

// `who` is a PID, "slot:N", or "slot:GPU:N" with a GPU's index or the start of its UUID. Throws config::Error if it is
// none of these, and std::runtime_error unless it fits exactly one process.
std::vector<Place> find_process(const Snapshot& snapshot, std::string_view who);

// Throws std::runtime_error unless the process is the caller's own, or the caller is root.
void require_own(const Process& process);

// The places of each process that `who` names: as for find_process, or all of a user's as "user:NAME". Throws as
// find_process and require_own do.
std::vector<std::vector<Place>> find_targets(const Snapshot& snapshot, std::string_view who);

}  // namespace cugate::live
