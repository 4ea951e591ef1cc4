#include "shim/spill/spillable_allocator.hpp"

namespace cugate::spill {

CUmemAllocationProp SpillableAllocator::plain_properties() const {
  CUmemAllocationProp properties{.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                 .location = {CU_MEM_LOCATION_TYPE_DEVICE, gpu_.device.ordinal}};
  properties.allocFlags.gpuDirectRDMACapable =
      gpu_.attribute(CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED) != 0 ? 1 : 0;
  if (gpu_.attribute(CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED) != 0)
    properties.requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;  // for legacy IPC
  return properties;
}

bool SpillableAllocator::neighbours_can_spill() const {
  if (allocator_.patience() == Duration::zero()) return false;
  const auto [me, others] = gpu_.peers();
  return admission::spillable_by(ledger::donors(others, me)) != 0;
}

Time SpillableAllocator::end_of_residencies() const {
  Time end = base::now();
  for (const ledger::Peer& other : gpu_.peers().others) end = std::max(end, other.resident_until);
  return end;
}

CUresult SpillableAllocator::take(ledger::Kind kind, Size size, const CUmemAllocationProp& properties, const Keep& keep,
                                  const std::function<void()>& make_room) {
  // If the process looked idle as its memory grew, the threshold or `idle_evict` would take that back.
  mover_.access.note_use();
  restorer_.run();
  const driver::RelaxedCapture relaxed;
  // Only the wait for a move earns a residency, and not that for another's residency.
  Time began = base::now();
  const Size capacity = gpu_.device.capacity;
  bool keeps_headroom = true, crowded = false, trimmed = false;
  std::shared_ptr<Block> block;

  const auto try_once = [&] {
    // Without this look, a block that is too large would fill the GPU before it failed.
    const std::optional<Usage> gpu = probe_.poll();
    const Size free = gpu ? gpu->free() : capacity;
    crowded = keeps_headroom && free >= size && free - size < headroom(capacity) / 2 && neighbours_can_spill();
    if (free < size || crowded) return CUDA_ERROR_OUT_OF_MEMORY;
    if (queue_.waiting()) mover_.access.note_use();  // it may have waited for long
    try {
      block = std::make_shared<Block>(mover_.store, kind, size, properties);
    } catch (const Failure& failure) {
      if (kind == ledger::Kind::plain && failure.result != CUDA_ERROR_OUT_OF_MEMORY)
        report(gpu_, "an allocation cannot be spilled", failure);
      return failure.result;
    }
    if (queue_.waiting()) residency_.earn(std::max(base::now() - began, Duration::zero()));
    return CUDA_SUCCESS;
  };
  // The driver, too, empties the process's own pools before it fails an allocation.
  const auto attempt = [&] {
    const CUresult result = try_once();
    if (result != CUDA_ERROR_OUT_OF_MEMORY || std::exchange(trimmed, true)) return result;
    began = end_of_residencies();
    if (make_room) make_room();
    if (caches_.can_release()) caches_.trim();
    return try_once();
  };

  const auto allocate = [&] {
    auto [result, hold] = allocator_.allocate(size, std::cref(attempt), make_room ? ledger::Kind::pools : kind);
    if (!hold) return result;
    ledger::Ledger::Charge charge = ledger::Ledger::commit(std::move(hold), kind, size);
    const std::lock_guard lock(mover_.access.mutex());
    block->enlist(std::move(charge));
    keep(std::move(block));
    return result;
  };
  const CUresult result = allocate();
  if (result != CUDA_ERROR_OUT_OF_MEMORY || !crowded) return result;
  keeps_headroom = false;
  return allocate();
}

Answer SpillableAllocator::take_plain(Size size, const Keep& keep, const std::function<void()>& make_room) {
  const CUresult result =
      take(ledger::Kind::plain, round_up(std::min(size, largest_size), page), properties_, keep, make_room);
  return result == CUDA_SUCCESS || result == CUDA_ERROR_OUT_OF_MEMORY ? Answer(result) : std::nullopt;
}

}  // namespace cugate::spill
