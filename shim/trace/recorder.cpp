#include "shim/trace/recorder.hpp"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "shim/driver/guards.hpp"

namespace cugate::trace {
namespace {

// About 1,200 records. A busy program always has an unfinished kernel in its newest buffer, which CUPTI then keeps
// until it is full, so a large one would make records late.
constexpr std::size_t buffer_bytes = 256 << 10;

// CUPTI's buffer callbacks take no argument of ours.
std::atomic<Recorder*> recorder{nullptr};

Extent extent_of(const std::int32_t (&sizes)[3]) {
  Extent extent{};
  std::copy_n(sizes, extent.size(), extent.begin());
  return extent;
}

}  // namespace

Recorder::Recorder(log::Log& log) : log_(log) {
  int count = 0;
  driver::check(driver::cuda().cuDeviceGetCount(&count), "cuDeviceGetCount");
  for (CUdevice device = 0; device < count; ++device) {
    gpus_.push_back({driver::describe_device(device).uuid, properties_of(device)});
  }
}

Recorder::~Recorder() { recorder = nullptr; }

void Recorder::start() {
  recorder = this;
  cupti_.record_kernels(lend, take_back);
  read_clock();
  log_.write("trace", log::Fields().number("cupti", cupti_.version()).text("library", cupti_.path()));
}

void Recorder::lend(std::uint8_t** buffer, std::size_t* size, std::size_t* most_records) noexcept {
  *buffer = nullptr;
  *size = *most_records = 0;
  Recorder* self = recorder.load();
  auto* bytes = static_cast<std::uint8_t*>(self != nullptr ? std::malloc(buffer_bytes) : nullptr);
  if (bytes == nullptr) return;  // CUPTI counts the records as dropped
  try {
    const std::lock_guard lock(self->lent_mutex_);
    self->lent_.insert(bytes);
    *buffer = bytes;
    *size = buffer_bytes;
  } catch (const std::bad_alloc&) {
    std::free(bytes);
  }
}

void Recorder::take_back(void*, std::uint32_t, std::uint8_t* buffer, std::size_t, std::size_t filled) noexcept {
  Recorder* self = recorder.load();
  if (self == nullptr) return;
  // A client that came before us without subscribing may have lent this one.
  if (const std::lock_guard lock(self->lent_mutex_); self->lent_.erase(buffer) == 0) return;
  const driver::KernelActivity* kernel = nullptr;
  while ((kernel = self->cupti_.next(buffer, filled, kernel)) != nullptr) self->add(*kernel);
  std::free(buffer);
}

void Recorder::add(const driver::KernelActivity& kernel) {
  // A kernel that was still running at exit has no times.
  if (kernel.start == 0 || kernel.end < kernel.start || kernel.device >= gpus_.size()) return;
  const Shape shape{extent_of(kernel.grid),
                    extent_of(kernel.block),
                    static_cast<std::uint32_t>(kernel.dynamic_shared),
                    static_cast<std::uint32_t>(kernel.static_shared),
                    kernel.registers,
                    kernel.has_carveout != 0 && kernel.carveout <= 100 ? kernel.carveout : -1};
  const std::lock_guard lock(mutex_);
  try {
    gpus_[kernel.device].sums.add(kernel.name != nullptr ? kernel.name : "", shape, Nanoseconds(kernel.start),
                                  Nanoseconds(kernel.end - kernel.start));
  } catch (const std::bad_alloc&) {
    ++dropped_;
  }
}

// CUPTI's clock is the wall clock on Linux, but not under WSL.
void Recorder::read_clock() {
  const Nanoseconds theirs(cupti_.now());
  const Nanoseconds ours = std::chrono::system_clock::now().time_since_epoch();
  if (theirs.count() != 0) epoch_ = ours - theirs;
}

void Recorder::collect(bool last) {
  const driver::RelaxedCapture relaxed;
  cupti_.flush(last);
  read_clock();
  dropped_ += cupti_.take_dropped();
}

void Recorder::write(Nanoseconds interval) {
  for (Gpu& gpu : gpus_) {
    std::unique_lock lock(mutex_);
    const Sums sums = std::exchange(gpu.sums, {});
    lock.unlock();
    const log::Fields common = log::Fields().text("gpu", gpu.uuid).time("interval_us", interval);
    for (const log::Fields& record : sums.records(common, gpu.properties, epoch_)) log_.write("kernel", record);
  }
  const std::uint64_t dropped = dropped_.exchange(0);
  if (dropped > 0) log_.warn(std::to_string(dropped) + " kernels are missing from the trace: CUPTI dropped them");
}

}  // namespace cugate::trace
