#include "shim/trace/tracer.hpp"

#include <unistd.h>

#include <cstdlib>
#include <tuple>
#include <utility>

#include "shim/base/hook_scope.hpp"
#include "shim/base/message.hpp"
#include "shim/base/thread.hpp"
#include "shim/base/wait.hpp"
#include "shim/contexts/kernel_name.hpp"
#include "shim/driver/cuda.hpp"
#include "shim/trace/recorder.hpp"

namespace cugate::trace {
namespace {

using namespace std::chrono_literals;

// Intervals double, so that a short run shows its kernels soon and a long one does not rotate its history away.
constexpr std::chrono::seconds first_interval = 1s;
constexpr std::chrono::seconds longest_interval = 30s;
constexpr std::chrono::seconds exit_patience = 2s;
constexpr std::size_t most_failures = 64;  // distinct ones in an interval

std::atomic<Tracer*> exiting{nullptr};

}  // namespace

Tracer::Tracer(log::Log& log) : log_(log) {}

Tracer::~Tracer() = default;

void Tracer::start() noexcept {
  try {
    pid_ = getpid();
    written_at_ = Clock::now();
    start_recorder();
    base::start_thread("cugate-trace", [this] { run(); });
    started_ = true;
    exiting = this;
    // Installed after CUPTI was loaded, and so run before CUPTI's own destructors.
    std::atexit(at_exit);
  } catch (const std::exception& error) {
    base::tell_user(error.what());
  }
}

void Tracer::start_recorder() {
  try {
    recorder_ = std::make_unique<Recorder>(log_);
    recorder_->start();
  } catch (const std::runtime_error& error) {
    recorder_.reset();
    log_.tell_user(std::string("kernels are not traced: ") + error.what());
  }
}

void Tracer::count_failure(CUresult result, const launch::Description& kernel) {
  const auto function = static_cast<CUfunction>(kernel.handle);
  const bool has_name = function != nullptr && result != CUDA_ERROR_INVALID_HANDLE;
  const Failure failure{has_name ? contexts::kernel_name(function).substr(0, Sums::written_name_bytes) : "",
                        driver::error_name(result), kernel.shape};
  const std::lock_guard lock(mutex_);
  const bool fits = failures_.size() < most_failures || failures_.contains(failure);
  ++failures_[fits ? failure : Failure{std::string(Sums::others), failure.error}];
}

void Tracer::run() {
  bool last = false;
  for (auto interval = first_interval; !last; interval = std::min(2 * interval, longest_interval)) {
    const auto is_urgent = [this] { return finishing_.load() || cupti_use_.load() == CuptiUse::leaving; };
    std::ignore = base::wait_until(base::now() + interval, is_urgent, base::woken_by(changed_));
    last = finishing_.load();
    const CuptiUse use = cupti_use_.load();
    if (recorder_ && use != CuptiUse::left) recorder_->collect(last || use == CuptiUse::leaving);
    if (use == CuptiUse::leaving) cupti_use_ = CuptiUse::left;
    changed_.wake();
    write();
  }
  finished_ = true;
  changed_.wake();
}

void Tracer::give_way(const char* call) noexcept {
  try {
    const std::lock_guard only_one(giving_way_);
    if (!recorder_ || cupti_use_.load() != CuptiUse::held || finishing_.load()) return;
    recorder_->cupti().stop_recording();
    cupti_use_ = CuptiUse::leaving;
    changed_.wake();
    const auto has_left = [this] { return cupti_use_.load() == CuptiUse::left; };
    if (!base::wait_for(exit_patience, has_left, base::woken_by(changed_))) cupti_use_ = CuptiUse::left;
    recorder_->cupti().unsubscribe();
    log_.tell_user(std::string("kernels are not traced from here on: the program's own profiler takes CUPTI, with ") +
                   call);
  } catch (const std::exception& error) {
    base::tell_user(error.what());
  }
}

void Tracer::write() {
  std::unique_lock lock(mutex_);
  const Clock::time_point now = Clock::now();
  const Nanoseconds interval = now - std::exchange(written_at_, now);
  const auto failures = std::exchange(failures_, {});
  lock.unlock();
  if (recorder_) recorder_->write(interval);
  for (const auto& [failure, count] : failures) {
    log::Fields fields;
    fields.time("interval_us", interval).text("kernel", failure.kernel).text("error", failure.error);
    fields.text("grid", launch::to_text(failure.shape.grid)).text("block", launch::to_text(failure.shape.block));
    log_.write("failed_launch", fields.number("shared", failure.shape.dynamic_shared).number("count", count),
               log::Level::warning);
  }
}

// CUPTI is only ever flushed on the tracer's thread, so exit can give up on it.
void Tracer::finish() {
  finishing_ = true;
  changed_.wake();
  const auto is_finished = [this] { return finished_.load(); };
  if (base::wait_for(exit_patience, is_finished, base::woken_by(changed_))) return;
  if (base::HookScope::is_open()) return;  // a signal handler's exit must take no lock
  write();
  log_.warn("the last kernels are missing from the trace: CUPTI did not hand them over at exit");
}

void Tracer::at_exit() noexcept {
  Tracer* tracer = exiting.exchange(nullptr);
  // A forked child inherits this handler, but not the thread.
  if (tracer == nullptr || tracer->pid_ != getpid()) return;
  try {
    tracer->finish();
  } catch (const std::exception& error) {
    base::tell_user(error.what());
  }
}

}  // namespace cugate::trace
