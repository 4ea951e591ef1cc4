// Large stream-ordered allocations on one GPU. The driver's pools cannot move, so each gets an arena of spillable
// blocks beside it, which obeys its threshold and counts in its figures. Any thread may call it. Its state is guarded
// by DeviceAccess::mutex().
#pragma once

#include "shim/spill/ranges.hpp"
#include "shim/spill/spillable_allocator.hpp"

namespace cugate::spill {

class Arenas {
 public:
  Arenas(Mover& mover, ledger::AllocationTable& table, const ledger::Ledger& ledger, ledger::Pools& pools,
         SpillableAllocator& spillable)
      : mover_(mover), table_(table), ledger_(ledger), pools_(pools), spillable_(spillable) {}

  // Besides the default pool, only those added here are served.
  void add_pool(CUmemoryPool pool);
  // Before the driver destroys it. What it has lent lasts until it is freed.
  void forget_pool(CUmemoryPool pool);

  // Streams are explicit, and not being captured. A null pool is the device's current one.
  Answer allocate(CUdeviceptr* address, Size size, CUmemoryPool pool, CUstream stream);
  // Without a stream, the program has made sure that nothing uses it.
  Answer free(CUdeviceptr address, std::optional<CUstream> stream);

  // After the driver has done the same to the pool.
  void trim(CUmemoryPool pool, Size keep);
  CUresult grant(CUmemoryPool pool, std::span<const CUmemAccessDesc> changes);
  void reset_peak(CUmemoryPool pool, CUmemPool_attribute attribute);
  // What to add to the driver's figure.
  Size figure(CUmemoryPool pool, CUmemPool_attribute attribute);

  // The rest under DeviceAccess::mutex().
  void trim_all();
  // Trims the arenas that have been unused since the last call to their release thresholds.
  void trim_idle();
  std::optional<Extent> find(CUdeviceptr address) const;
  // Its events are gone, and so is the work behind them.
  void forget_context(CUcontext context);

 private:
  struct Event {
    CUevent handle;
    CUcontext context;
  };
  struct Arena {
    CUmemoryPool pool;  // null once it is destroyed
    Ranges ranges;      // each segment is a block in the allocation table

    Size reserved_peak = 0, used_peak = 0;
    std::vector<CUmemAccessDesc> peers;
    bool used_lately = false;
  };

  Arena* arena_of(CUmemoryPool pool);
  bool lend(Arena& arena, CUdeviceptr* address, Size size, std::uint64_t stream);
  bool lift_fences(Arena& arena);
  void trim(Arena& arena, Size keep);
  void await_fences();
  Ranges::Fence fence(CUstream stream);

  Mover& mover_;
  ledger::OwnGpu& gpu_ = mover_.gpu;
  DeviceAccess& access_ = mover_.access;
  ledger::AllocationTable& table_;
  const ledger::Ledger& ledger_;
  ledger::Pools& pools_;
  SpillableAllocator& spillable_;
  std::vector<Event> spare_events_;
  std::list<Arena> arenas_;
  bool knows_default_ = false;
};

}  // namespace cugate::spill
