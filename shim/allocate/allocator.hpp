// The path of one allocation on one GPU. It takes four steps, with which allocator.cpp begins:
//
// 1. The limit: the ledger holds room under `memory_limit`, if need be after the process's own caches are given back.
// 2. The driver: the program's call is made, unless it would take memory that is kept for a neighbour.
// 3. The queue: if that fails, the call waits in shim/admission while neighbours evict, and is made again.
// 4. The threshold: after a success, the memory thread is woken if the GPU is now too full.
//
// A failed cuMemAlloc, from hook to answer: its row in hooks/table.def, `allocate` in handlers.hpp,
// Allocator::allocate(), admission/failed_allocation.cpp, and the loop in admission/memory_queue.cpp. That asks a
// neighbour through the board. There evict/memory_thread.cpp wakes, evict/scheduler.cpp takes the request, and
// evict/evict_list.cpp runs the evictors.
//
// The program's threads call it, any number at once and with no lock of cugate's held.
#pragma once

#include "shim/admission/reserve.hpp"
#include "shim/allocate/cache_retry.hpp"
#include "shim/ledger/caches.hpp"
#include "shim/ledger/readings.hpp"

namespace cugate::allocate {

struct PoolRequest {
  CUmemoryPool pool;  // null: the device's current one
  CUstream stream;
  CUdeviceptr* address;
  Size size;
};

class Allocator {
 public:
  struct Allocation {
    CUresult result;
    ledger::Ledger::Hold hold;  // set on success
  };

  Allocator(ledger::OwnGpu& gpu, ledger::Ledger& ledger, ledger::Pools& pools, ledger::Caches& caches,
            ledger::UsageProbe& probe, admission::Reserve& reserve, admission::MemoryQueue& queue,
            const contexts::Captures& captures, const contexts::LiveGraphs& graphs, gate::Gate& gate)
      : gpu_(gpu),
        ledger_(ledger),
        pools_(pools),
        caches_(caches),
        probe_(probe),
        reserve_(reserve),
        queue_(queue),
        captures_(captures),
        graphs_(graphs),
        gate_(gate) {}

  void configure(const config::Settings& all);
  // How long an allocation on this thread may wait for memory.
  Duration patience() const;

  // Waits for the process's reserve first.
  CUresult create_context(const Attempt& create);

  // Takes `size` more of the GPU: within the limit, beside what is kept for others, waiting for room if need be.
  // The caller commits the hold, and puts the charge into the allocation table.
  Allocation allocate(Size size, const Attempt& attempt, ledger::Kind kind);
  // For memory that counts against the limit without taking any of the GPU yet.
  Allocation allocate_lazily(Size size, const Attempt& attempt);
  CUresult allocate_from_pool(PoolRequest request, const Attempt& attempt);
  CUresult destroy_pool(CUmemoryPool pool, const Attempt& attempt) { return pools_.destroy(pool, attempt); }
  // A node takes its memory later, in run_graph(), whose attempt is a launch or an upload.
  CUresult allocate_in_graph(Size size, const Attempt& attempt);
  CUresult run_graph(CUgraphExec exec, CUstream stream, const Attempt& attempt);

  // For cuCtxSetLimit in the current context. Some of its limits are sizes of memory that the driver sets aside.
  CUresult set_context_limit(CUlimit which, Size value, const Attempt& attempt);

  // The GPU as the program is to see it: see readings.hpp. It calls `read` once or twice.
  std::optional<Usage> shown(const ledger::ReadUsage& read, bool spills);

 private:
  ledger::Ledger::Hold hold_under_limit(Size size, const std::function<bool()>& will_retry = {});
  Allocation allocate_or_wait(Size size, const Attempt& attempt, const std::function<bool()>& will_retry = {});
  void release_caches();

  void await_stream(CUstream stream) const;
  Size most_growth(const PoolRequest& request);
  bool keeps_limit(Size wanted);
  void check_threshold(Size grown);

  ledger::OwnGpu& gpu_;
  ledger::Ledger& ledger_;
  ledger::Pools& pools_;
  ledger::Caches& caches_;
  ledger::UsageProbe& probe_;
  admission::Reserve& reserve_;
  admission::MemoryQueue& queue_;
  const contexts::Captures& captures_;
  const contexts::LiveGraphs& graphs_;
  gate::Gate& gate_;
  ledger::Readings& readings_ = ledger::Readings::of(gpu_.device.uuid);
  std::mutex creating_;  // one context at a time, so that each is measured alone; it comes before the queue's locks
  // Each stands alone, so any ordering would do.
  std::atomic<Duration> oom_wait_{};
  std::atomic<Size> reserve_size_{0};
  std::atomic<bool> has_read_{false};
};

}  // namespace cugate::allocate
