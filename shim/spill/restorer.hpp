// Brings one GPU's spilled chunks back, on the thread of the call that needs them. Thread-safe.
// It waits in the MemoryQueue, and takes each chunk's worth as soon as it is free.
#pragma once

#include "shim/spill/move.hpp"
#include "shim/spill/residency.hpp"

namespace cugate::spill {

class Restorer {
 public:
  Restorer(ChunkStore& store, CopyStream& copy_stream, Residency& residency)
      : store_(store), copy_stream_(copy_stream), residency_(residency) {}

  // Whether anything is spilled, and this thread should try now.
  bool is_due() const;
  // What it cannot restore stays on the host, and is tried again later. `insist` does not wait for that.
  void run(bool insist = false);
  // After a spill: the next call tries at once.
  void reset();

 private:
  class Attempt;

  bool is_possible() const;

  ChunkStore& store_;
  CopyStream& copy_stream_;
  Residency& residency_;
  std::mutex running_;
  // Looking for room costs little. Asking runs the neighbours' evictors, and a failed move holds the program.
  std::atomic<Time> look_at_{}, ask_at_{};
  std::atomic<Duration> backoff_{};
};

}  // namespace cugate::spill
