// Times some of one tracker's launches with pairs of events. The tracker's thread starts and stops; one other collects.
#pragma once

#include <optional>

#include "shim/board/decision_store.hpp"
#include "shim/driver/declarations.hpp"
#include "shim/gate/pacing/kernel_times.hpp"

namespace cugate::gate {

class Stopwatch {
 public:
  struct Subject {
    std::uint64_t key;
    board::Stamp decision;         // in force at the launch
    std::optional<GpuTime> guess;  // what was counted for it, if its time was unknown
  };

  // False, and nothing to stop, while all pairs are on the GPU.
  bool start(CUstream stream, CUcontext context, const Subject& subject) noexcept;
  void stop(CUstream stream) noexcept;

  bool has_pending() const { return collected_.load() != stopped_.load(); }
  // With the tracker's context current, in relaxed capture mode. `alone_under` is the decision in force, if nobody else
  // has work in it. Returns what the guessed kernels took beyond their guesses.
  GpuTime collect(KernelTimes& times, std::optional<board::Stamp> alone_under) noexcept;
  // The context is gone, and the events with it.
  void forget() noexcept;

 private:
  struct Pair {
    CUevent start, stop;
    Subject subject;
  };

  std::array<Pair, 64> pairs_{};
  // A ring: raising either counter hands a pair to the other thread.
  std::atomic<std::size_t> stopped_{0}, collected_{0};
};

}  // namespace cugate::gate
