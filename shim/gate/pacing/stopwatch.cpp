#include "shim/gate/pacing/stopwatch.hpp"

#include "shim/driver/guards.hpp"

namespace cugate::gate {

using driver::cuda;

namespace {

// What a pair of events shows beyond a kernel's own time, as a profiler sees that: 2.2 to 3.1 us on an H100.
constexpr GpuTime timing_overhead{2600};
constexpr GpuTime shortest_kernel{1000};

}  // namespace

bool Stopwatch::start(CUstream stream, CUcontext context, const Subject& subject) noexcept {
  if (stopped_.load() - collected_.load() == pairs_.size()) return false;
  Pair& pair = pairs_[stopped_.load() % pairs_.size()];
  if (pair.start == nullptr) pair.start = driver::create_event(context, CU_EVENT_DEFAULT);
  if (pair.stop == nullptr) pair.stop = driver::create_event(context, CU_EVENT_DEFAULT);
  if (pair.start == nullptr || pair.stop == nullptr) return false;
  pair.subject = subject;
  return cuda().cuEventRecord(pair.start, stream) == CUDA_SUCCESS;
}

void Stopwatch::stop(CUstream stream) noexcept {
  if (cuda().cuEventRecord(pairs_[stopped_.load() % pairs_.size()].stop, stream) == CUDA_SUCCESS) ++stopped_;
}

GpuTime Stopwatch::collect(KernelTimes& times, std::optional<board::Stamp> alone_under) noexcept {
  GpuTime correction{};
  for (; has_pending(); ++collected_) {
    const Pair& pair = pairs_[collected_.load() % pairs_.size()];
    float milliseconds = 0;
    const CUresult result = cuda().cuEventElapsedTime(&milliseconds, pair.start, pair.stop);
    if (result == CUDA_ERROR_NOT_READY) break;
    if (result != CUDA_SUCCESS) continue;
    const GpuTime sample =
        std::max(GpuTime(static_cast<std::int64_t>(milliseconds * 1e6)) - timing_overhead, shortest_kernel);
    times.learn(pair.subject.key, sample, pair.subject.decision == alone_under);
    if (pair.subject.guess) correction += times.find(pair.subject.key).time - *pair.subject.guess;
  }
  return correction;
}

void Stopwatch::forget() noexcept {
  pairs_ = {};
  collected_ = stopped_.load();
}

}  // namespace cugate::gate
