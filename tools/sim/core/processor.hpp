// Runs one process's kernels on one GPU, within that process's turns.
//
// One kernel runs at a time: the one of greatest priority, and among equals the one that was ready first. A greater
// priority takes over at once. An `await` or `probe` kernel, once begun, is resident: it keeps the GPU busy but lets
// other streams run beside it.
#pragma once

#include "tools/sim/core/stream.hpp"
#include "tools/sim/core/turn.hpp"

namespace cugate::sim {

class Processor {
 public:
  explicit Processor(int gpu) : gpu_(gpu), turn_(driver().machine, gpu) {}

  // Moves the timeline on by one kernel or one turn. If it is not yet time, returns false and lowers `wake`.
  bool step(const std::vector<StreamPtr>& busy, Nanos& wake);
  void write_journal();

 private:
  bool end_awaits(Nanos now);
  bool watch_probes();
  Stream* choose(Nanos& limit) const;
  bool run(Stream& stream, Nanos limit, Nanos now, Nanos& wake);
  void finish(Stream& stream, Nanos time);

  int gpu_;
  Turn turn_;
  std::vector<Stream*> candidates_;  // The streams whose first work is a kernel.
  std::string journal_;
};

}  // namespace cugate::sim
