#include "shim/process/gpu_memory.hpp"
#include <utility>
#include "shim/base/wait.hpp"

namespace cugate::process {

GpuMemory::GpuMemory(const driver::Device& device, board::Member& member, gate::Gate& gate, SharedMemoryParts& shared,
                     CurrentSettings settings)
    : device_(device), member_(member), gate_(gate), shared_(shared), settings_(std::move(settings)) {
  allocator_.configure(settings_()->process);
  list_.add(config::Evictor::callbacks, callbacks_);
  list_.add(config::Evictor::pools, pool_evictor_);
  list_.add(config::Evictor::frameworks, frameworks_);
  list_.add(config::Evictor::command, command_);
}

void GpuMemory::start() {
  // A move drains this GPU's contexts even if it cannot spill: their copies can reach another GPU's memory.
  shared_.activity.add(device_.ordinal, gate_);
  if (shared_.spill) start_spilling();
  thread_.start();
}

void GpuMemory::start_spilling() {
  if (!spill::Spill::supports(device_.ordinal))
    return log_.warn("nothing is spilled from " + device_.uuid + ": it lacks virtual memory in pages of 2 MiB");
  spilling_ = std::make_unique<Spilling>(*this, shared_);
  spilling_->evictor.start();
  list_.add(config::Evictor::spill, spilling_->evictor);
  caches_.add([this] { spilling_->evictor.trim(); });
  shared_.spill->add(spilling_->for_calls);
}

void GpuMemory::finish() {
  runner_.close();
  if (!base::wait_for(std::chrono::milliseconds(500), [this] { return !scheduler_.running(); }))
    log_.warn("the process exits during an eviction, which has no record");
}

}  // namespace cugate::process
