// Serves the large plain allocations of one GPU from blocks that can be spilled, and mirrors peer access to them.
// Any thread may call it. Its state is guarded by DeviceAccess::mutex().
#pragma once

#include "shim/spill/spillable_allocator.hpp"

namespace cugate::spill {

class PlainBlocks {
 public:
  PlainBlocks(CUdevice device, contexts::Contexts& contexts, const contexts::Captures& captures,
              ledger::AllocationTable& table, DeviceAccess& access, SpillableAllocator& spillable, ledger::GpuLog& log)
      : device_(device),
        contexts_(contexts),
        captures_(captures),
        table_(table),
        access_(access),
        spillable_(spillable),
        log_(log) {}

  Answer allocate(CUdeviceptr* address, Size size, CUcontext context);
  // Like the driver, it first waits for the work that may use the block. Where it cannot, reap() frees the block.
  Answer free(CUdeviceptr address, bool may_wait);
  // Frees those blocks, if the work queued so far ends in time.
  void reap(Duration patience);

  // Lets `user` reach the blocks of `owner`, as the driver has done for the rest of its memory, or ends that.
  CUresult mirror_peer_access(CUcontext owner, const contexts::Context& user, bool enabled);

  // These two under DeviceAccess::mutex().
  // The first does what reap() does, once the program is halted.
  void release_freed();
  void forget_context(CUcontext context);

 private:
  struct Peering {
    CUcontext owner;
    contexts::Context user;
  };

  bool is_shared(CUcontext owner) const;
  std::vector<ledger::Allocation> blocks_of(CUcontext context) const;
  void release(std::vector<ledger::Allocation>& blocks);

  const CUdevice device_;
  contexts::Contexts& contexts_;
  const contexts::Captures& captures_;
  ledger::AllocationTable& table_;
  DeviceAccess& access_;
  SpillableAllocator& spillable_;
  ledger::GpuLog& log_;
  std::vector<ledger::Allocation> freed_;  // they stay in the table until their work has ended
  std::atomic<bool> any_freed_{false};
  std::vector<Peering> peerings_;
};

}  // namespace cugate::spill
