#include "shim/ledger/usage_probe.hpp"

#include <unistd.h>

#include "shim/driver/guards.hpp"
#include "shim/ledger/local_memory.hpp"

namespace cugate::ledger {

using driver::cuda;

std::optional<Usage> UsageProbe::poll() const {
  const contexts::Contexts::Pin pin = contexts_.try_pin();
  CUcontext context = pin ? contexts_.first_on(device_.ordinal) : nullptr;
  if (context == nullptr) return std::nullopt;
  const driver::RelaxedCapture relaxed;
  const driver::CurrentContext current(context);
  std::size_t free = 0, total = 0;
  own_at_poll_ = ledger_.used();
  if (!current || cuda().cuMemGetInfo_v2(&free, &total) != CUDA_SUCCESS) return std::nullopt;
  const Usage usage{excess(total, free), total};
  member_.own_slot().header().memory.used = usage.used;
  return usage;
}

Usage UsageProbe::usage() {
  if (const std::optional<Usage> polled = poll()) return *polled;
  board::GpuMemory& shared = member_.own_slot().header().memory;
  const std::optional<driver::NvmlGpu> gpu = nvml();
  if (const auto memory = gpu ? gpu->memory() : std::nullopt) {
    shared.used = memory->used;
  } else if (snapshot_peers(member_.own_slot()).others.empty()) {
    shared.used = ledger_.used();  // the last figure is that of processes which have gone
  }
  return {shared.used.load(), device_.capacity};
}

void UsageProbe::refresh_pools() const {
  if (!pools_.any()) return;
  if (const contexts::Contexts::Pin pin = contexts_.try_pin()) pools_.refresh();
}

void UsageProbe::refresh_local() const {
  if (const contexts::Contexts::Pin pin = contexts_.try_pin())
    ledger_.set_local(local_memory(device_.ordinal, contexts_));
}

Size UsageProbe::unmanaged() const {
  const board::OwnSlot& own_slot = member_.own_slot();
  if (!has_context() && snapshot_peers(own_slot).others.empty()) return 0;
  return unmanaged_memory(own_slot.board(), own_slot.header().memory.used);
}

void UsageProbe::estimate_context(Size unmanaged_before) {
  const Size after = poll() ? unmanaged() : 0;
  ledger_.contexts_changed(
      guess_context(unmanaged_before, after, usual_context(snapshot_peers(member_.own_slot()).others)));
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
  if (!figure && !figure_of(now, getpid()) && before.resident != 0 && !shares_a_server()) {
    figure = only_plausible_figure(now, before.resident);
  }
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
  ledger_.set_local(local_memory(device_.ordinal, contexts_));
  ledger_.contexts_changed(0);
}

void UsageProbe::load_nvml() {
  if (nvml_sought_.load()) return;
  for (const driver::NvmlGpu& gpu : driver::NvmlGpu::all()) {
    if (gpu.uuid() == device_.uuid) nvml_ = gpu.handle();
  }
  nvml_sought_ = true;
}

std::optional<driver::NvmlGpu> UsageProbe::nvml() const {
  return nvml_.load() != nullptr ? std::optional(driver::NvmlGpu(nvml_.load())) : std::nullopt;
}

// Under MPS the list may hold the server in place of its clients.
bool UsageProbe::shares_a_server() const {
  int enabled = 0;
  cuda().cuDeviceGetAttribute(&enabled, CU_DEVICE_ATTRIBUTE_MPS_ENABLED, device_.ordinal);
  return enabled != 0;
}

}  // namespace cugate::ledger
