#include "shim/spill/spillable_allocator.hpp"

#include "shim/evict/evictor_thread.hpp"

namespace cugate::spill {

SpillableAllocator::SpillableAllocator(allocate::Allocator& allocator, ChunkStore& store, Restorer& restorer,
                                       Residency& residency)
    : allocator_(allocator), store_(store), restorer_(restorer), residency_(residency) {
  const CUdevice device = store.site().device.ordinal;
  int rdma = 0;
  driver::cuda().cuDeviceGetAttribute(&rdma, CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED, device);
  properties_ = {.type = CU_MEM_ALLOCATION_TYPE_PINNED, .location = {CU_MEM_LOCATION_TYPE_DEVICE, device}};
  properties_.allocFlags.gpuDirectRDMACapable = rdma != 0 ? 1 : 0;
}

bool SpillableAllocator::neighbours_can_spill() const {
  if (evict::this_evictor_thread() != nullptr || store_.parts().settings()->process.oom_wait.count() == 0) return false;
  const auto [me, others] = ledger::snapshot_peers(store_.site().own_slot());
  return admission::spillable_by(ledger::donors(others, me)) != 0;
}

Time SpillableAllocator::end_of_residencies() const {
  Time end = base::now();
  for (const ledger::Peer& other : ledger::snapshot_peers(store_.site().own_slot()).others)
    end = std::max(end, other.resident_until);
  return end;
}

CUresult SpillableAllocator::take(ledger::Kind kind, Size size, const std::function<void()>& create,
                                  const std::function<void(ledger::Ledger::Charge)>& keep,
                                  const std::function<void()>& make_room) {
  restorer_.run();
  const driver::RelaxedCapture relaxed;
  // Only the wait for a move earns a residency, and not that for another's residency.
  Time began = base::now();
  const Size capacity = store_.site().device.capacity;
  bool keeps_headroom = true, crowded = false, trimmed = false;

  const auto try_once = [&] {
    // Without this look, a block that is too large would fill the GPU before it failed.
    const std::optional<Usage> gpu = store_.parts().probe.poll();
    const Size free = gpu ? gpu->free() : capacity;
    crowded = keeps_headroom && free >= size && free - size < headroom(capacity) / 2 && neighbours_can_spill();
    if (free < size || crowded) return CUDA_ERROR_OUT_OF_MEMORY;
    try {
      create();
    } catch (const Failure& failure) {
      if (kind == ledger::Kind::plain && failure.result != CUDA_ERROR_OUT_OF_MEMORY)
        store_.warn("an allocation cannot be spilled", failure);
      return failure.result;
    }
    if (store_.parts().queue.waiting()) residency_.earn(std::max(base::now() - began, Duration::zero()));
    return CUDA_SUCCESS;
  };
  // The driver, too, empties the process's own pools before it fails an allocation.
  const auto attempt = [&] {
    const CUresult result = try_once();
    if (result != CUDA_ERROR_OUT_OF_MEMORY || std::exchange(trimmed, true)) return result;
    began = end_of_residencies();
    if (make_room) make_room();
    if (!store_.site().captures.any()) allocator_.pools().trim();
    return try_once();
  };

  const auto allocate = [&] {
    auto [result, hold] = allocator_.allocate(size, std::cref(attempt));
    if (!hold) return result;
    ledger::Ledger::Charge charge = hold->commit(kind, size);
    const std::lock_guard lock(store_.device_access().mutex());
    keep(std::move(charge));
    return result;
  };
  const CUresult result = allocate();
  if (result != CUDA_ERROR_OUT_OF_MEMORY || !crowded) return result;
  keeps_headroom = false;
  return allocate();
}

Answer SpillableAllocator::take_block(Size size, const std::function<void(std::unique_ptr<Block>)>& keep,
                                      const std::function<void()>& make_room) {
  size = round_up(std::min(size, largest_size), page);
  std::unique_ptr<Block> block;
  const auto create = [&] { block = std::make_unique<Block>(store_, size, properties_); };
  const auto enlist = [&](ledger::Ledger::Charge charge) {
    block->enlist(std::move(charge));
    keep(std::move(block));
  };
  const CUresult result = take(ledger::Kind::plain, size, create, enlist, make_room);
  return result == CUDA_SUCCESS || result == CUDA_ERROR_OUT_OF_MEMORY ? Answer(result) : std::nullopt;
}

}  // namespace cugate::spill
