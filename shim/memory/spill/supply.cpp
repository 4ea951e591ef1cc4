#include "shim/memory/spill/supply.hpp"

#include "shim/memory/errand.hpp"

namespace cugate::memory::spill {

Supply::Supply(Manager& manager, Store& store, Restorer& restorer, Residency& residency)
    : manager_(manager), store_(store), restorer_(restorer), residency_(residency) {
  const CUdevice device = store.site().device.ordinal;
  int rdma = 0;
  driver::cuda().cuDeviceGetAttribute(&rdma, CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED, device);
  properties_ = {.type = CU_MEM_ALLOCATION_TYPE_PINNED, .location = {CU_MEM_LOCATION_TYPE_DEVICE, device}};
  properties_.allocFlags.gpuDirectRDMACapable = rdma != 0 ? 1 : 0;
}

bool Supply::neighbours_can_spill() const {
  if (conduct_of_this_thread() != nullptr || store_.parts().settings()->process.oom_wait.count() == 0) return false;
  const auto [me, others] = read_company(store_.site().own_slot());
  return spillable_by(donors(others, me)) != 0;
}

Time Supply::end_of_residencies() const {
  Time end = base::now();
  for (const Peer& other : read_company(store_.site().own_slot()).others) end = std::max(end, other.resident_until);
  return end;
}

CUresult Supply::take(Kind kind, Size size, const std::function<void()>& create,
                      const std::function<void(Ledger::Charge)>& keep, const std::function<void()>& make_room) {
  restorer_.run();
  const driver::RelaxedCapture relaxed;
  // Only the wait for a move earns a residency, and not that for another's residency.
  Time began = base::now();
  const Size capacity = store_.site().device.capacity;
  bool keeps_headroom = true, crowded = false, trimmed = false;

  const auto try_once = [&] {
    // Without this look, a block that is too large would fill the GPU before it failed.
    const std::optional<Usage> gpu = store_.parts().gauge.poll();
    const Size free = gpu ? gpu->free() : capacity;
    crowded = keeps_headroom && free >= size && free - size < headroom(capacity) / 2 && neighbours_can_spill();
    if (free < size || crowded) return CUDA_ERROR_OUT_OF_MEMORY;
    try {
      create();
    } catch (const Refusal& refusal) {
      if (kind == Kind::plain && refusal.result != CUDA_ERROR_OUT_OF_MEMORY)
        store_.complain("an allocation cannot be spilled", refusal);
      return refusal.result;
    }
    if (store_.parts().rescue.waiting()) residency_.earn(std::max(base::now() - began, Duration::zero()));
    return CUDA_SUCCESS;
  };
  // The driver, too, empties the process's own pools before it fails an allocation.
  const auto attempt = [&] {
    const CUresult result = try_once();
    if (result != CUDA_ERROR_OUT_OF_MEMORY || std::exchange(trimmed, true)) return result;
    began = end_of_residencies();
    if (make_room) make_room();
    if (!store_.site().captures.any()) manager_.pools().trim();
    return try_once();
  };

  const auto allocate = [&] {
    auto [result, hold] = manager_.allocate(size, std::cref(attempt));
    if (!hold) return result;
    Ledger::Charge charge = hold->commit(kind, size);
    const std::lock_guard lock(store_.traffic().mutex());
    keep(std::move(charge));
    return result;
  };
  const CUresult result = allocate();
  if (result != CUDA_ERROR_OUT_OF_MEMORY || !crowded) return result;
  keeps_headroom = false;
  return allocate();
}

Answer Supply::take_block(Size size, const std::function<void(std::unique_ptr<Block>)>& keep,
                          const std::function<void()>& make_room) {
  size = round_up(std::min(size, largest_size), page);
  std::unique_ptr<Block> block;
  const auto create = [&] { block = std::make_unique<Block>(store_, size, properties_); };
  const auto enlist = [&](Ledger::Charge charge) {
    block->enlist(std::move(charge));
    keep(std::move(block));
  };
  const CUresult result = take(Kind::plain, size, create, enlist, make_room);
  return result == CUDA_SUCCESS || result == CUDA_ERROR_OUT_OF_MEMORY ? Answer(result) : std::nullopt;
}

}  // namespace cugate::memory::spill
