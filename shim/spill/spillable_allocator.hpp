// New spillable memory on one GPU: within the limit, and rescued if it does not fit. Thread-safe.
#pragma once

#include "shim/spill/block.hpp"
#include "shim/spill/restorer.hpp"

namespace cugate::spill {

// What a spilling handler answers. Nothing: the driver is to have the call, as without spill.
using Answer = std::optional<CUresult>;

class SpillableAllocator {
 public:
  SpillableAllocator(allocate::Allocator& allocator, ChunkStore& store, Restorer& restorer, Residency& residency);

  // Runs `create`, which throws Failure, and then `keep` under DeviceAccess::mutex(). `make_room` is tried before the
  // neighbours are asked.
  CUresult take(ledger::Kind kind, Size size, const std::function<void()>& create,
                const std::function<void(ledger::Ledger::Charge)>& keep, const std::function<void()>& make_room = {});
  // The same for a block. Nothing if the driver cannot make one.
  Answer take_block(Size size, const std::function<void(std::unique_ptr<Block>)>& keep,
                    const std::function<void()>& make_room = {});

 private:
  bool neighbours_can_spill() const;
  Time end_of_residencies() const;

  allocate::Allocator& allocator_;
  ChunkStore& store_;
  Restorer& restorer_;
  Residency& residency_;
  CUmemAllocationProp properties_;
};

}  // namespace cugate::spill
