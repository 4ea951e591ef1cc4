// Under `trace = true`, logs the kernels that ran and the launches that failed. Any thread may call it. It is never
// destroyed once started.
//
// A flush of CUPTI can wait for the GPU, so only the tracer's own thread makes one, and whoever needs its result waits
// a bounded time. Nothing else in cugate waits for the tracer.
#pragma once

#include <atomic>
#include <chrono>
#include <map>
#include <memory>
#include <mutex>

#include "shim/base/futex.hpp"
#include "shim/driver/declarations.hpp"
#include "shim/launch/description.hpp"
#include "shim/log/log.hpp"

namespace cugate::trace {

class Recorder;

class Tracer {
 public:
  explicit Tracer(log::Log& log);
  ~Tracer();

  // Call it before the program has a context. If CUPTI is missing or taken, it says so and logs failed launches alone.
  // It finishes by itself at exit, ahead of the exit handlers that were installed before this call.
  void start() noexcept;
  bool is_started() const noexcept { return started_.load(); }

  // The program's own profiler is about to take CUPTI with this call. Collects the last records, waiting a moment at
  // most, leaves CUPTI as it was found, and says so. From then on it logs failed launches alone.
  void give_way(const char* call) noexcept;

  // Returns `result`.
  CUresult launched(CUresult result, const launch::Description& kernel) {
    if (result != CUDA_SUCCESS && started_.load()) count_failure(result, kernel);
    return result;
  }

 private:
  using Clock = std::chrono::steady_clock;
  // Whether CUPTI is cugate's to call.
  enum class CuptiUse { held, leaving, left };

  struct Failure {
    std::string kernel;
    std::string error;
    launch::Shape shape;
    auto operator<=>(const Failure&) const = default;  // NOLINT(modernize-use-nullptr): clang-tidy 14 misreads it
  };

  static void at_exit() noexcept;
  void start_recorder();
  void count_failure(CUresult result, const launch::Description& kernel);
  void run();
  void write();
  void finish();

  log::Log& log_;
  std::unique_ptr<Recorder> recorder_;  // set before the thread starts; null without CUPTI
  std::atomic<bool> started_{false};
  int pid_ = 0;

  // Not under the mutex, which an exiting thread may hold already. A wake of `changed_` follows each change.
  std::atomic<bool> finishing_{false}, finished_{false};
  std::atomic<CuptiUse> cupti_use_{CuptiUse::held};
  base::Futex changed_;

  std::mutex giving_way_;  // a second profiler waits here until CUPTI is free
  std::mutex mutex_;       // for the two below
  Clock::time_point written_at_;
  std::map<Failure, std::uint64_t> failures_;
};

}  // namespace cugate::trace
