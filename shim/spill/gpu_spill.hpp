// Spilling on one GPU: the evictor, and the upkeep between moves. Thread-safe. Its threads never end.
#pragma once

#include "shim/spill/arenas.hpp"
#include "shim/spill/plain_blocks.hpp"

namespace cugate::spill {

class GpuSpill final : public evict::Spiller {
 public:
  GpuSpill(Common& common, allocate::Allocator& allocator);
  // Throws std::system_error.
  void start();

  bool has_work() const override { return store_.movable() != 0; }
  Duration idle_for() override;
  void await_residency(Time deadline) override { residency_.await_end(deadline); }
  bool spill(const evict::Eviction& eviction) override;
  void trim() override;

  // Under DeviceAccess::mutex().
  void forget_context(CUcontext context);

  ChunkStore& store() { return store_; }
  Restorer& restorer() { return restorer_; }
  SpillableAllocator& spillable() { return spillable_; }
  PlainBlocks& plain() { return plain_; }
  Arenas& arenas() { return arenas_; }

 private:
  Size amount_for(const evict::Eviction& eviction) const;
  [[noreturn]] void maintain();
  bool tidy(bool first);
  Size pages_wanted(const ledger::PeerSnapshot& snapshot);

  ChunkStore store_;
  CopyStream copy_stream_;
  Residency residency_{store_.site(), store_.device_access().barrier()};
  Restorer restorer_{store_, copy_stream_, residency_};
  SpillableAllocator spillable_;
  PlainBlocks plain_{store_, spillable_};
  Arenas arenas_;
  std::atomic<std::uint64_t> serial_seen_{0};
  std::atomic<Time> used_at_{}, spilled_at_{};
  // The most that has lately been on the host or been expected there, and when. Guarded by DeviceAccess::mutex().
  Size high_water_ = 0;
  Time high_water_at_{};
};

}  // namespace cugate::spill
