// The large plain allocations of one GPU. Thread-safe.
#pragma once

#include "shim/spill/spillable_allocator.hpp"

namespace cugate::spill {

class PlainBlocks {
 public:
  PlainBlocks(ChunkStore& store, SpillableAllocator& spillable) : store_(store), spillable_(spillable) {}

  Answer allocate(CUdeviceptr* address, Size size, CUcontext context);
  // Like the driver, it first waits for the work that may use the block. Where it cannot, reap() frees the block.
  Answer free(CUdeviceptr address, bool may_wait);
  // Frees those blocks, if the work queued so far ends in time.
  void reap(Duration patience);

  // Lets `user` reach the blocks of `owner`, as the driver has done for the rest of its memory, or ends that.
  CUresult mirror_peer_access(CUcontext owner, const contexts::Context& user, bool enabled);

  // These two under DeviceAccess::mutex().
  std::optional<Extent> find(CUdeviceptr address) const;
  void forget_context(CUcontext context);

 private:
  struct Owned {
    std::unique_ptr<Block> block;
    Size size;  // as asked for
    CUcontext context;
  };
  struct Peering {
    CUcontext owner;
    contexts::Context user;
  };

  bool is_shared(CUcontext owner) const;

  ChunkStore& store_;
  SpillableAllocator& spillable_;
  std::map<CUdeviceptr, Owned> blocks_;
  std::vector<Owned> freed_;
  std::atomic<bool> any_freed_{false};
  std::vector<Peering> peerings_;
};

}  // namespace cugate::spill
