// Owns the parts that manage one GPU's memory, and hands each of them what it uses. They stand in the order of their
// layers, so each refers only to those above it. Any thread may call it. It is never destroyed once started.
#pragma once

#include <memory>
#include <optional>
#include "shim/allocate/allocator.hpp"
#include "shim/evict/callbacks.hpp"
#include "shim/evict/command.hpp"
#include "shim/evict/frameworks.hpp"
#include "shim/evict/memory_thread.hpp"
#include "shim/evict/pool_evictor.hpp"
#include "shim/spill/spill.hpp"
#include "shim/spill/spill_evictor.hpp"

namespace cugate::process {

// The parts of the memory side that all a process's GPUs share.
struct SharedMemoryParts {
  contexts::Contexts& contexts;
  contexts::Captures& captures;
  const contexts::LiveGraphs& live_graphs;
  log::Log& log;
  ledger::AllocationTable table;
  evict::ProgramActivity activity;
  evict::LaunchHold launch_hold{activity};
  evict::CaptureHold capture_hold{log};
  spill::DeviceAccess access{contexts, captures, activity, capture_hold};
  spill::HostBytes on_host{0};
  std::unique_ptr<spill::Spill> spill;  // null unless `evict` lists it
};

class GpuMemory {
 public:
  GpuMemory(const driver::Device& device, board::Member& member, gate::Gate& gate, SharedMemoryParts& shared,
            CurrentSettings settings);

  // Starts its threads. Throws std::system_error.
  void start();
  // At exit. An eviction that is under way is logged with what it has freed so far.
  void finish();

  allocate::Allocator& allocator() { return allocator_; }
  ledger::UsageProbe& probe() { return probe_; }
  evict::MemoryThread& thread() { return thread_; }
  std::optional<Usage> shown(const ledger::ReadUsage& read) { return allocator_.shown(read, spilling_ != nullptr); }

 private:
  // The parts that only a process that spills has.
  struct Spilling {
    GpuMemory& gpu;
    SharedMemoryParts& shared;
    spill::HostPages pages{gpu.device_.ordinal, shared.on_host};
    spill::ChunkStore store{gpu.device_, gpu.member_, gpu.ledger_, shared.access.barrier(), pages};
    spill::Mover mover{gpu.device_, gpu.gate_, shared.contexts, shared.access, store, gpu.log_};
    spill::Residency residency{gpu.member_, gpu.gate_, shared.access.barrier()};
    spill::Restorer restorer{mover, residency, shared.captures, gpu.queue_, gpu.settings_};
    spill::SpillableAllocator spillable{gpu.device_,   gpu.member_, gpu.allocator_, gpu.caches_, gpu.probe_, gpu.queue_,
                                        shared.access, store,       restorer,       residency,   gpu.log_};
    spill::PlainBlocks plain{gpu.device_.ordinal, shared.contexts, shared.captures, shared.table,
                             shared.access,       spillable,       gpu.log_};
    spill::Arenas arenas{gpu.device_, gpu.gate_,     shared.contexts, shared.table, gpu.ledger_,
                         gpu.pools_,  shared.access, spillable,       gpu.log_};
    spill::SpillEvictor evictor{mover,    gpu.member_, shared.activity, gpu.queue_,   residency,
                                restorer, plain,       arenas,          gpu.settings_};
    spill::GpuSpill for_calls{mover, restorer, spillable, plain, arenas};

    Spilling(GpuMemory& gpu, SharedMemoryParts& shared) : gpu(gpu), shared(shared) {}
  };

  void start_spilling();

  const driver::Device& device_;
  board::Member& member_;
  gate::Gate& gate_;
  SharedMemoryParts& shared_;
  const CurrentSettings settings_;

  ledger::GpuLog log_{shared_.log, device_.uuid};
  ledger::Ledger ledger_{member_};
  ledger::Pools pools_{device_.ordinal, ledger_};
  ledger::Caches caches_{shared_.contexts, shared_.captures, shared_.table, pools_};
  ledger::UsageProbe probe_{device_, member_, shared_.contexts, ledger_, pools_};

  admission::MemoryQueue queue_{device_, member_, probe_, gate_, shared_.log};
  admission::Reserve reserve_{device_, member_, queue_, shared_.log};

  allocate::Allocator allocator_{device_, member_, ledger_, pools_, caches_, probe_, reserve_, queue_};

  evict::Runner runner_{device_.ordinal, shared_.contexts, gate_, shared_.launch_hold, log_};
  evict::CallbackEvictor callbacks_{device_.ordinal, shared_.contexts, shared_.captures, runner_, log_};
  evict::PoolEvictor pool_evictor_{shared_.contexts, pools_, caches_, gate_, shared_.launch_hold, runner_};
  evict::FrameworkEvictor frameworks_{shared_.contexts,
                                      shared_.captures,
                                      shared_.live_graphs,
                                      shared_.table,
                                      queue_,
                                      shared_.launch_hold,
                                      runner_,
                                      log_};
  evict::CommandEvictor command_{device_, runner_, log_};
  evict::EvictList list_{member_, shared_.captures, shared_.capture_hold, ledger_, probe_, runner_, log_};
  evict::Scheduler scheduler_{device_.ordinal, member_, gate_, shared_.activity, ledger_, list_, log_};
  evict::MemoryThread thread_{device_, member_, settings_, ledger_, pools_, probe_, reserve_, list_, scheduler_, log_};

  std::unique_ptr<Spilling> spilling_;  // set before any other thread uses this
};

}  // namespace cugate::process
