#include "shim/ledger/usage_probe.hpp"

#include "shim/driver/guards.hpp"

namespace cugate::ledger {

using driver::cuda;

Size context_limit(CUlimit which) {
  const driver::RelaxedCapture relaxed;
  std::size_t value = 0;
  return cuda().cuCtxGetLimit(&value, which) == CUDA_SUCCESS ? value : 0;
}

std::optional<Usage> UsageProbe::poll() const {
  const contexts::Contexts::Pin pin = contexts_.try_pin();
  CUcontext context = pin ? contexts_.first_on(gpu_.device.ordinal) : nullptr;
  if (context == nullptr) return std::nullopt;
  const driver::RelaxedCapture relaxed;
  const driver::CurrentContext current(context);
  std::size_t free = 0, total = 0;
  own_at_poll_ = ledger_.used();
  if (!current || cuda().cuMemGetInfo_v2(&free, &total) != CUDA_SUCCESS) return std::nullopt;
  const Usage usage{excess(total, free), total};
  gpu_.slot().header().memory.used = usage.used;
  return usage;
}

Usage UsageProbe::usage() {
  if (const std::optional<Usage> polled = poll()) return *polled;
  board::GpuMemory& shared = gpu_.slot().header().memory;
  const std::optional<driver::NvmlGpu> gpu = nvml();
  if (const auto memory = gpu ? gpu->memory() : std::nullopt) {
    shared.used = memory->used;
  } else if (gpu_.peers().others.empty()) {
    shared.used = ledger_.used();  // the last figure is that of processes which have gone
  }
  return {shared.used.load(), gpu_.device.capacity};
}

void UsageProbe::refresh_pools() const {
  if (!pools_.any()) return;
  if (const contexts::Contexts::Pin pin = contexts_.try_pin()) pools_.refresh();
}

Size UsageProbe::local_memory(Size stack) const {
  constexpr Size first_stack = 1024;
  if (stack <= first_stack) return 0;
  const Size threads = static_cast<Size>(gpu_.attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)) *
                       gpu_.attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR);
  return threads * std::min(stack - first_stack, largest_size / std::max<Size>(threads, 1));
}

Size UsageProbe::local_memory_now() const {
  Size sum = 0;
  for (const contexts::Context& context : contexts_.on_device(gpu_.device.ordinal)) {
    if (const driver::CurrentContext current(context.handle); current)
      sum += local_memory(context_limit(CU_LIMIT_STACK_SIZE));
  }
  return sum;
}

void UsageProbe::refresh_local() const {
  if (const contexts::Contexts::Pin pin = contexts_.try_pin()) ledger_.set_local(local_memory_now());
}

Size UsageProbe::unmanaged() const {
  if (!has_context() && gpu_.peers().others.empty()) return 0;
  return unmanaged_memory(gpu_.slot().board(), gpu_.slot().header().memory.used);
}

void UsageProbe::estimate_context(Size unmanaged_before) {
  const Size after = poll() ? unmanaged() : 0;
  ledger_.contexts_changed(guess_context(unmanaged_before, after, usual_context(gpu_.peers().others)));
}

NvmlSnapshot UsageProbe::nvml_snapshot() {
  const std::optional<driver::NvmlGpu> gpu = nvml();
  if (!gpu) return {};
  return {gpu->users(), gpu->memory().value_or(driver::NvmlGpu::Memory{}).used};
}

bool UsageProbe::measure() {
  load_nvml();
  refresh_local();
  const std::optional<driver::NvmlGpu> gpu = nvml();
  const contexts::Contexts::Pin pin = contexts_.try_pin();
  if (!pin || !gpu) return static_cast<bool>(pin);
  pools_.refresh();
  const Ledger::Mark before = ledger_.mark();
  const NvmlSnapshot now{gpu->users()};
  pools_.refresh();
  std::optional<Size> figure = figure_of(now, outer_pid_.load() != 0 ? outer_pid_.load() : getpid());
  if (!figure && !figure_of(now, getpid()) && before.resident != 0 && !shares_a_server())
    figure = only_plausible_figure(now, before.resident);
  // A smaller figure is not this process's, and asking again would not change that.
  return !figure || *figure < before.resident || ledger_.reconcile(before, *figure);
}

void UsageProbe::context_created(const NvmlSnapshot& before) {
  const NvmlSnapshot after = nvml_snapshot();
  // A PID that was listed before the first context belongs to a stranger in another namespace.
  const bool listed = figure_of(after, getpid()) && (ledger_.used() != 0 || !figure_of(before, getpid()));
  const NewContext arrival = listed ? NewContext{} : find_new_context(before, after);
  if (arrival.pid && outer_pid_.load() == 0 && !shares_a_server()) outer_pid_ = *arrival.pid;
  ledger_.contexts_changed(arrival.context);
  measure();
}

void UsageProbe::context_destroyed() {
  if (!has_context()) return ledger_.contexts_gone();
  ledger_.set_local(local_memory_now());
  ledger_.contexts_changed(0);
}

void UsageProbe::load_nvml() {
  if (nvml_sought_.load()) return;
  if (const auto gpu = driver::NvmlGpu::find(gpu_.device.uuid)) nvml_ = gpu->handle();
  nvml_sought_ = true;
}

std::optional<driver::NvmlGpu> UsageProbe::nvml() const {
  return nvml_.load() != nullptr ? std::optional(driver::NvmlGpu(nvml_.load())) : std::nullopt;
}

}  // namespace cugate::ledger
