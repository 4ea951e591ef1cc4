// cugate inside one process. It owns one of each part, and a Gpu for each device in use. Any thread may call it, and it
// is never destroyed.
//
// Its one thread, the keeper, does the periodic work and the work of exit. The keeper never touches a disk: it starts
// a file job to write the log or to read the config, so a disk that hangs holds up only that job.
//
// All of cugate's threads, by the names that a debugger shows:
//
// - `cugate-watcher`, for each GPU: Keeps timers, probes peers and repairs the pause word. It never calls the driver,
//   which can block behind paused work.
// - `cugate-complete`, for each GPU: Queries the events that launches record, and gives the permit back. It never
//   queries a program's stream or synchronises a context.
// - `cugate-slices`, for each GPU: Sets the process's time slices, and asks NVML who else is there. It sleeps while no
//   other priority is attached.
// - `cugate-memory`, for each GPU: Sleeps until it is woken. Takes requests to evict, leads a round of eviction, and
//   checks the ledger against NVML.
// - `cugate-spill`, for each GPU with `spill`: Prepares and releases host pages.
// - `cugate-listen` and `cugate-export`, once spillable memory is shared by legacy IPC: One keeps a Unix socket in a
//   descriptor table of its own. The other sends importers the chunks' descriptors.
// - `cugate-keeper`: Takes up `cugate set` and edits of the config, makes samples, looks at each GPU's memory, and does
//   the work of exit. It never touches a disk.
// - `cugate-files`, up to three when idle: Open every file, in a descriptor table of their own: the log, the config,
//   the board and `evict_command`. A disk that hangs holds up only the job that touched it.
// - `cugate-job`, one for each job: Runs what may never return: an eviction, a callback, or a wait for queued work. It
//   can be left behind.
// - `cugate-trace`, with `trace = true`: Collects CUPTI's records.
#pragma once

#include "shim/allocate/allocators.hpp"
#include "shim/base/file_thread.hpp"
#include "shim/gate/launch.hpp"
#include "shim/graphs/graphs.hpp"
#include "shim/process/gpu.hpp"
#include "shim/streams/priorities.hpp"
#include "shim/trace/tracer.hpp"

namespace cugate::process {

class Process : public SharedParts {
 public:
  // Throws config::Error.
  explicit Process(LiveSettings settings = {});
  void start();
  // At exit. Late CUDA calls still work, without a permit. The exiting thread may hold any lock, and a disk may hang,
  // so the keeper does the work, and this waits a bounded time for it.
  void finish() noexcept;

  streams::Priorities priorities{log};
  graphs::Graphs graphs{{[this](gate::Gate& gate, const auto& work) { launch_hold.while_quiet(gate, work); },
                         [this] { launch_hold.pass(); }},
                        log};
  trace::Tracer tracer{log};
  allocate::Allocators allocators{contexts, captures, table,
                                  [this](CUdevice device, bool join) { return allocator(device, join); }};

  SharedSettings settings();
  // Puts programs_fraction in force before it returns.
  void take_up_fraction();

  // Joins the device's board on first use. Null if there is no such device, or the join failed. Under CUGATE_STRICT,
  // the latter throws.
  Gpu* gpu(CUdevice device);
  // Null unless the process is on its board already.
  Gpu* joined(std::string_view uuid);
  // The one that an explicit stream belongs to. Null if the driver knows of none, or it is unmanaged. Under
  // CUGATE_STRICT, the latter throws.
  Gpu* gpu_of(CUstream stream);
  // This thread's tracker for an explicit stream. Null where a launch on it must fail, or is unmanaged. Under
  // CUGATE_STRICT, the latter throws.
  gate::StreamTracker* tracker(CUstream stream) {
    gate::StreamTracker* recent = gate::recent_tracker(stream);
    return recent != nullptr ? recent : find_tracker(stream);
  }
  // The same, if the launch needs nothing but the permit: no capture, rule, trace or rival. Null otherwise.
  [[gnu::always_inline]] gate::StreamTracker* plain_tracker(CUstream stream) noexcept {
    if (captures.any() || priorities.has_kernel_rules() || tracer.is_started()) [[unlikely]]
      return nullptr;
    gate::StreamTracker* recent = gate::recent_tracker(stream);
    if (recent == nullptr || !gate::Launch::is_plain(*recent)) [[unlikely]]
      return nullptr;
    return recent;
  }

  // The handle outlives a reset, so it is remembered for good. Null until the program has retained it.
  CUcontext primary_context(CUdevice device) const {
    return is_device(device) ? devices_[device].primary.load() : nullptr;
  }
  void context_created(const contexts::Context& context);
  void forget_context(CUcontext context);
  void forget_stream(CUstream stream);

 private:
  static constexpr std::size_t most_devices = 64;

  // The steps of exit. The exiting thread and the keeper take them in turn.
  enum class Stage { running, exit_begun, summed_up, last_log_wanted, last_log_written };

  struct Device {
    std::atomic<Gpu*> gpu{nullptr};
    std::atomic<CUcontext> primary{nullptr};
    std::unique_ptr<Gpu> owned;
    std::atomic<bool> failed{false};  // set once, after `refusal`, which never changes again
    std::string refusal;              // why it failed, under CUGATE_STRICT
  };

  template <class Visit>
  void each_gpu(Visit visit) {
    for (Device& device : devices_) {
      if (Gpu* gpu = device.gpu.load()) visit(*gpu);
    }
  }
  static bool is_device(CUdevice device) { return static_cast<std::size_t>(device) < most_devices; }
  allocate::Allocator* allocator(CUdevice device, bool join);
  gate::StreamTracker* find_tracker(CUstream stream);
  void join(Device& entry, CUdevice device);
  void reach(Stage stage) noexcept;
  bool waits_for(Stage stage, base::Duration limit) noexcept;
  void apply_settings();  // under the lock
  // These run on the keeper's thread.
  [[noreturn]] void keep_house();
  void write_log();
  void follow_config();
  void wind_up();
  void take_up_overrides();
  void log_attach();
  void log_detach();

  std::mutex mutex_;  // for the settings, for joining a board and for the samplers
  LiveSettings settings_;
  std::array<Device, most_devices> devices_;
  bool finished_ = false;                     // only the keeper writes it, so the keeper may read it without the lock
  std::atomic<Stage> stage_{Stage::running};  // not under a lock, which the exiting thread may hold already
  base::Futex stage_changed_;
  std::optional<base::Job> log_job_, config_job_;  // the keeper's
  std::optional<config::Settings> edit_;           // what `config_job_` has read, once it has ended
};

}  // namespace cugate::process
