// Makes new memory that can be spilled, on one GPU. It goes through the Allocator like any other, so the limit and the
// queue apply. The program's threads call it, outside DeviceAccess::mutex() and the barrier.
#pragma once

#include "shim/allocate/allocator.hpp"
#include "shim/spill/block.hpp"
#include "shim/spill/restorer.hpp"

namespace cugate::spill {

// What a spilling handler answers. Nothing: the driver is to have the call, as without spill.
using Answer = std::optional<CUresult>;

class SpillableAllocator {
 public:
  // Takes the new block, under DeviceAccess::mutex().
  using Keep = std::function<void(std::shared_ptr<Block>)>;

  SpillableAllocator(Mover& mover, allocate::Allocator& allocator, ledger::Caches& caches, ledger::UsageProbe& probe,
                     admission::MemoryQueue& queue, Restorer& restorer, Residency& residency)
      : mover_(mover),
        allocator_(allocator),
        caches_(caches),
        probe_(probe),
        queue_(queue),
        restorer_(restorer),
        residency_(residency) {}

  // `make_room` is tried before the neighbours are asked. Only a stream-ordered allocation has one.
  CUresult take(ledger::Kind kind, Size size, const CUmemAllocationProp& properties, const Keep& keep,
                const std::function<void()>& make_room = {});
  // The same for a plain block. Nothing if the driver cannot make one.
  Answer take_plain(Size size, const Keep& keep, const std::function<void()>& make_room = {});

 private:
  CUmemAllocationProp plain_properties() const;
  bool neighbours_can_spill() const;
  Time end_of_residencies() const;

  Mover& mover_;
  ledger::OwnGpu& gpu_ = mover_.gpu;
  allocate::Allocator& allocator_;
  ledger::Caches& caches_;
  ledger::UsageProbe& probe_;
  admission::MemoryQueue& queue_;
  Restorer& restorer_;
  Residency& residency_;
  const CUmemAllocationProp properties_ = plain_properties();
};

}  // namespace cugate::spill
