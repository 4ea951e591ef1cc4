#include "shim/process/process.hpp"

#include <sys/random.h>
#include <unistd.h>

#include <cstdlib>
#include <tuple>

#include "shim/base/futex.hpp"
#include "shim/base/thread.hpp"
#include "shim/evict/registry.hpp"
#include "shim/ledger/background_nvml.hpp"
#include "shim/process/lifetime.hpp"
#include "shim/spill/spill.hpp"

namespace cugate::process {
namespace {

log::Options log_options(const config::LogSettings& settings) {
  static_assert(static_cast<int>(config::LogLevel::off) == static_cast<int>(log::Level::off));
  return {.dir = settings.dir, .level = static_cast<log::Level>(settings.level), .keep = settings.keep};
}

// How long exit waits for the last records to be made, and then again for them to be written.
constexpr std::chrono::seconds exit_patience(2);

// Not std::random_device, which may open a file. The first value stands where a sandbox refuses the call.
std::uint64_t random_key() {
  std::uint64_t key = static_cast<std::uint64_t>(getpid()) << 40 ^ static_cast<std::uint64_t>(base::now().count());
  std::ignore = getrandom(&key, sizeof key, GRND_NONBLOCK);
  return key;
}

}  // namespace

Process::Process()
    : log_(log::Identity::of_this_process(settings_.get()->label), log_options(settings_.get()->log)),
      common_{log_, contexts_, channel_groups_, board::directory(), random_key(), memory_} {}

void Process::start() {
  channel_groups_.watch();
  priorities_.configure(settings_.get());
  if (settings_.get()->process.spills())
    memory_.spill = std::make_unique<spill::Spill>(contexts_, memory_.table, memory_.access);
  if (memory_.spill) memory_.launch_hold.divert_always();
  log_attach();
  if (settings_.get()->process.trace) tracer_.start();
  base::start_thread("cugate-log", [this] { write_log(); });
  base::start_thread("cugate-config", [this] { follow_config(); });
  base::start_thread("cugate-exit", [this] { await_exit(); });
  base::start_thread("cugate-keeper", [this] { keep_house(); });
  evict::load_plugins(settings()->process.evict_plugins, log_);
}

SharedSettings Process::settings() {
  const std::lock_guard lock(mutex_);
  return settings_.get();
}

void Process::log_attach() {
  int driver_version = 0;
  driver::cuda().cuDriverGetVersion(&driver_version);
  const char* ucx = secure_getenv("CUGATE_RUN_UCX");
  log_.write("attach", log::Fields()
                           .text("program", log_.identity().program)
                           .text("script", log_.identity().script)
                           .text("version", CUGATE_VERSION)
                           .number("driver", driver_version)
                           .text("profile", settings_.get()->profile)
                           .text("board_dir", common_.board_dir.native())
                           .text("ucx", ucx != nullptr ? ucx : "")
                           .object("settings", settings_fields(describe(*settings_.get()), *settings_.get())));
}

Gpu* Process::gpu(CUdevice device) {
  if (device < 0 || static_cast<std::size_t>(device) >= devices_.size()) return nullptr;
  Device& entry = devices_[device];
  if (Gpu* joined = entry.gpu.load()) return joined;
  if (!entry.failed.load()) join(entry, device);
  if (entry.failed.load() && entry.strict) throw Unmanaged(entry.failure);
  return entry.gpu.load();
}

void Process::join(Device& entry, CUdevice device) {
  int count = 0;
  if (driver::cuda().cuDeviceGetCount(&count) != CUDA_SUCCESS || device >= count) return;
  const std::lock_guard lock(mutex_);
  if (entry.gpu.load() != nullptr || entry.failed.load() || finished_) return;
  try {
    entry.owned = std::make_unique<Gpu>(device, common_, settings_.get());
    entry.owned->start();
    entry.gpu = entry.owned.get();
  } catch (const std::exception& error) {
    entry.failure = error.what();
    entry.strict = report_failure(entry.failure) != CUDA_SUCCESS;
    entry.failed = true;
  }
}

Gpu* Process::joined(CUdevice device) const {
  return device >= 0 && static_cast<std::size_t>(device) < devices_.size() ? devices_[device].gpu.load() : nullptr;
}

Gpu* Process::joined(std::string_view uuid) {
  Gpu* found = nullptr;
  each_gpu([&](Gpu& gpu) { found = gpu.device().uuid == uuid ? &gpu : found; });
  return found;
}

Gpu* Process::gpu_of(CUstream stream) {
  const std::optional<contexts::Context> context = contexts_.of_stream(stream);
  return context ? gpu(context->device) : nullptr;
}

gate::StreamTracker* Process::find_tracker(CUstream stream) {
  const std::optional<contexts::Context> context = contexts_.of_stream(stream);
  Gpu* owner = context ? gpu(context->device) : nullptr;
  return owner != nullptr ? owner->gate().trackers().take(stream, context->handle) : nullptr;
}

CUcontext Process::primary_context(CUdevice device) const {
  return device >= 0 && static_cast<std::size_t>(device) < devices_.size() ? devices_[device].primary.load() : nullptr;
}

void Process::context_created(const contexts::Context& context) {
  contexts_.add(context);
  if (context.primary && static_cast<std::size_t>(context.device) < devices_.size()) {
    devices_[context.device].primary = context.handle;
  }
}

void Process::forget_context(CUcontext context) {
  each_gpu([&](Gpu& gpu) { gpu.gate().forget_context(context, context == primary_context(gpu.device().ordinal)); });
  graphs_.forget_context(context);
  live_graphs_.forget_context(context);
  captures_.forget_context(context);
  priorities_.forget_kernels();
  memory_.table.forget_context(context);
  if (memory_.spill) memory_.spill->forget_context(context);
  contexts_.remove(context);
  each_gpu([](Gpu& gpu) { gpu.memory().probe().context_destroyed(); });
}

void Process::forget_stream(CUstream stream) {
  each_gpu([&](Gpu& gpu) { gpu.gate().trackers().forget_stream(stream); });
  captures_.forget_stream(stream);
}

void Process::keep_house() {
  for (unsigned round = 1;; ++round) {
    if (log_.pending()) log_wanted_.set();
    base::sleep(evict::MemoryThread::check_interval());
    each_gpu([](Gpu& gpu) { gpu.memory().thread().periodic_check(); });
    const std::lock_guard lock(mutex_);
    if (finished_) continue;
    take_up_overrides();
    each_gpu([](Gpu& gpu) { gpu.sampler().sample(false); });
    if (round % 4 == 0) priorities_.log_sums();
  }
}

void Process::write_log() {
  for (;;) {
    log_wanted_.wait();
    const bool last = last_log_wanted_.load();
    log_.flush();
    if (last) last_log_written_.set();
  }
}

void Process::follow_config() {
  for (;;) {
    base::sleep(std::chrono::milliseconds(250));
    std::optional<config::Settings> edited = settings_.read_edit(log_);
    if (!edited) continue;
    const std::lock_guard lock(mutex_);
    if (finished_) continue;
    settings_.take_edit(std::move(*edited), log_);
    apply_settings();
    log_wanted_.set();
  }
}

void Process::take_up_overrides() {
  each_gpu([&](Gpu& gpu) {
    board::Overrides& overrides = gpu.own_slot().mine().overrides;
    const std::uint32_t serial = overrides.serial.load();
    if (serial == overrides.applied.load()) return;
    settings_.take_overrides(overrides, log_);
    apply_settings();
    overrides.applied = serial;
  });
}

void Process::apply_settings() {
  log_.configure(log_options(settings_.get()->log));
  priorities_.configure(settings_.get());
  each_gpu([&](Gpu& gpu) { gpu.configure(settings_.get()); });
}

void Process::finish() noexcept {
  exit_begun_.set();
  if (!summed_up_.wait_for(exit_patience)) each_gpu([](Gpu& gpu) { gpu.gate().leave(); });
  ledger::end_background_nvml();
  contexts_.close();
  last_log_wanted_ = true;
  log_wanted_.set();
  last_log_written_.wait_for(exit_patience);
}

void Process::await_exit() {
  exit_begun_.wait();
  {
    const std::lock_guard lock(mutex_);
    finished_ = true;
    each_gpu([](Gpu& gpu) { gpu.finish(); });
  }
  priorities_.log_sums();
  log_detach();
  summed_up_.set();
}

void Process::log_detach() {
  gate::LaunchCounts counts;
  gate::Times times;
  each_gpu([&](Gpu& gpu) {
    counts += gpu.gate().trackers().counts();
    const gate::Times own = gpu.gate().time_account().update();
    times.running += own.running;
    times.busy += own.busy;
    times.gpu += own.gpu;
    times.paused += own.paused;
  });
  log_.write("detach", log::Fields()
                           .number("launches", counts.launches)
                           .number("graph_launches", counts.graph_launches)
                           .number("pause_points", counts.pause_points)
                           .number("graph_pause_points", counts.graph_pause_points)
                           .time("running_us", times.running)
                           .time("busy_us", times.busy)
                           .time("gpu_us", times.gpu)
                           .time("paused_us", times.paused));
}

}  // namespace cugate::process
