// Owns the parts that manage one GPU's memory, and hands each of them what it uses. They stand in the order of their
// layers, so each refers only to those above it. Any thread may call it. It is never destroyed once started.
#pragma once

#include <memory>
#include "shim/evict/callbacks.hpp"
#include "shim/evict/command.hpp"
#include "shim/evict/frameworks.hpp"
#include "shim/evict/memory_thread.hpp"
#include "shim/evict/pool_evictor.hpp"
#include "shim/process/shared_parts.hpp"
#include "shim/spill/spill_evictor.hpp"

namespace cugate::process {

class GpuMemory {
 public:
  GpuMemory(ledger::OwnGpu& gpu, board::Member& member, gate::Gate& gate, SharedParts& shared);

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
    GpuMemory& parts;
    ledger::OwnGpu& gpu = parts.gpu_;
    SharedParts& shared = parts.shared_;
    spill::HostPages pages{gpu, shared.contexts, shared.on_host};
    spill::ChunkStore store{gpu, parts.ledger_, shared.access.barrier(), pages};
    spill::Mover mover{gpu, parts.gate_, shared.contexts, shared.access, store};
    spill::Residency residency{gpu, shared.activity, shared.residency};
    spill::Restorer restorer{mover, residency, shared.captures, parts.queue_};
    spill::SpillableAllocator spillable{mover,        parts.allocator_, parts.caches_, parts.probe_,
                                        parts.queue_, restorer,         residency};
    spill::PlainBlocks plain{mover, shared.captures, shared.table, spillable, shared.ipc_exports};
    spill::Arenas arenas{mover, shared.table, parts.ledger_, parts.pools_, spillable};
    spill::SpillEvictor evictor{mover, shared.activity, parts.queue_, residency, restorer, plain, arenas};
    spill::GpuSpill for_calls{mover, restorer, spillable, plain, arenas};

    explicit Spilling(GpuMemory& parts) : parts(parts) {}
  };

  ledger::OwnGpu& gpu_;
  gate::Gate& gate_;
  SharedParts& shared_;

  ledger::Ledger ledger_;
  ledger::Pools pools_{gpu_.device.ordinal, ledger_};
  ledger::Caches caches_{shared_.contexts, shared_.captures, shared_.table, pools_};
  ledger::UsageProbe probe_{gpu_, shared_.contexts, ledger_, pools_};

  admission::MemoryQueue queue_{gpu_, probe_, gate_};
  admission::Reserve reserve_{gpu_, queue_};

  allocate::Allocator allocator_{
      gpu_, ledger_, pools_, caches_, probe_, reserve_, queue_, shared_.captures, shared_.live_graphs, gate_};

  evict::Runner runner_{gpu_, shared_.contexts, gate_, queue_, shared_.launch_hold};
  evict::CallbackEvictor callbacks_{gpu_, shared_.contexts, shared_.captures, runner_};
  evict::PoolEvictor pool_evictor_{shared_.contexts, pools_, caches_, gate_, shared_.launch_hold, runner_};
  evict::FrameworkEvictor frameworks_{gpu_,          shared_.contexts, shared_.captures,    shared_.live_graphs,
                                      shared_.table, queue_,           shared_.launch_hold, runner_};
  evict::CommandEvictor command_{gpu_, runner_};
  evict::EvictList list_{gpu_, shared_.captures, shared_.capture_hold, ledger_, probe_, runner_};
  evict::Scheduler scheduler_{gpu_, gate_, shared_.activity, ledger_, list_};
  evict::MemoryThread thread_{gpu_, ledger_, pools_, probe_, reserve_, list_, scheduler_};

  std::unique_ptr<Spilling> spilling_;  // set before any other thread uses this
};

}  // namespace cugate::process
