#include "shim/spill/spill.hpp"

#include "shim/base/message.hpp"

namespace cugate::spill {

void Spill::Description::correct(CUpointer_attribute attribute, void* value) const {
  const auto put = [value](auto truth) { *static_cast<decltype(truth)*>(value) = truth; };
  if (value == nullptr) return;
  if (attribute == CU_POINTER_ATTRIBUTE_MEMORY_TYPE) put(CU_MEMORYTYPE_DEVICE);
  if (attribute == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL) put(device);
  if (!extent) return;
  if (attribute == CU_POINTER_ATTRIBUTE_RANGE_START_ADDR) put(extent->address);
  if (attribute == CU_POINTER_ATTRIBUTE_RANGE_SIZE) put(extent->size);
  if (attribute == CU_POINTER_ATTRIBUTE_CONTEXT) put(extent->context);
  if (attribute == CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE) put(extent->pool);
}

void Spill::join(allocate::Allocator& allocator) {
  const ledger::Site& site = allocator.parts().site;
  const CUdevice device = site.device.ordinal;
  const CUmemAllocationProp properties{.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                       .location = {CU_MEM_LOCATION_TYPE_DEVICE, device}};
  // Its contexts are drained in any case: their copies can reach another GPU's memory.
  common_.device_access.add(site);
  std::size_t unit = 0;
  driver::cuda().cuMemGetAllocationGranularity(&unit, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM);
  if (unit == 0 || page % unit != 0 || static_cast<std::size_t>(device) >= gpus_.size()) {
    return log_.warn("nothing is spilled from " + site.device.uuid + ": it lacks virtual memory in pages of 2 MiB");
  }
  GpuSpill& gpu = *owned_.emplace_back(std::make_unique<GpuSpill>(common_, allocator));
  gpu.start();
  allocator.add(gpu);
  gpus_[device] = &gpu;
  extent_ = std::max<std::size_t>(extent_.load(), device + 1);
}

GpuSpill* Spill::on(CUdevice device) const {
  return device >= 0 && static_cast<std::size_t>(device) < gpus_.size() ? gpus_[device].load() : nullptr;
}

void Spill::forget_context(CUcontext context) {
  const driver::RelaxedCapture relaxed;
  const std::lock_guard lock(common_.device_access.mutex());
  each_gpu([&](GpuSpill& gpu) { gpu.forget_context(context); });
}

// It comes in and goes out inside the barrier, whatever happens.
CUresult Spill::enter_with_care() {
  CallBarrier& barrier = common_.device_access.barrier();
  barrier.leave();
  barrier.enter();
  if (!barrier.is_flagged()) return CUDA_SUCCESS;
  bool inside = true;
  try {
    const std::optional<contexts::Context> context = contexts_.current();
    GpuSpill* gpu = context ? on(context->device) : nullptr;
    if (gpu != nullptr && gpu->restorer().is_due()) {
      barrier.leave();
      inside = false;
      gpu->restorer().run();
      barrier.enter();
      inside = true;
    }
    return settle();
  } catch (const std::exception&) {
    if (!inside) barrier.enter();
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
}

CUresult Spill::settle() {
  CUresult result = CUDA_SUCCESS;
  each_gpu([&](GpuSpill& gpu) {
    ChunkStore& store = gpu.store();
    if (store.is_settled()) return;
    const driver::RelaxedCapture relaxed;
    const std::lock_guard lock(common_.device_access.mutex());
    try {
      while (!store.is_settled()) store.settle_one();
    } catch (const Failure& failure) {
      store.warn("calls fail until spilled memory can be mapped", failure);
      result = failure.result;
    }
  });
  return result;
}

Answer Spill::free(CUdeviceptr address, std::optional<CUstream> stream) {
  std::unique_lock lock(common_.device_access.mutex());
  const std::optional<Description> found = describe(address);
  lock.unlock();
  if (!found) return std::nullopt;
  GpuSpill& gpu = *on(found->device);
  if (const Answer answer = gpu.plain().free(address, !stream)) return answer;
  return gpu.arenas().free(address, stream).value_or(CUDA_ERROR_INVALID_VALUE);
}

std::optional<Spill::Description> Spill::describe(CUdeviceptr address) const {
  const Chunk* chunk = common_.address_map.at(address);
  if (chunk == nullptr) return std::nullopt;
  const CUdevice device = chunk->properties().location.id;
  const std::optional<Extent> plain = on(device)->plain().find(address);
  return Description{device, plain ? plain : on(device)->arenas().find(address)};
}

CUresult Spill::inspect(CUdeviceptr address, const Attempt& attempt,
                        const std::function<void(const Description&)>& correct) {
  std::unique_lock lock(common_.device_access.mutex());
  const std::optional<Description> found = describe(address);
  if (!found) {
    lock.unlock();
    return attempt();
  }
  try {
    common_.address_map.at(address)->settle();
  } catch (const Failure& failure) {
    return failure.result;
  }
  const CUresult result = attempt();
  if (result == CUDA_SUCCESS && correct) correct(*found);
  return result;
}

// The chunks are looked up afresh after each wait, since the program may have freed them.
CUresult Spill::expose(const Chunks& chunks, const Attempt& attempt) {
  constexpr int most_tries = 3;
  for (int tries = 0;; ++tries) {
    std::unique_lock lock(common_.device_access.mutex());
    const std::vector<Chunk*> all = chunks();
    const auto away = std::find_if(all.begin(), all.end(), [](const Chunk* chunk) { return chunk->is_spilled(); });
    if (away == all.end()) {
      try {
        for (Chunk* chunk : all) chunk->settle();
      } catch (const Failure& failure) {
        return failure.result;
      }
      const CUresult result = attempt();
      if (result != CUDA_SUCCESS) return result;
      for (Chunk* chunk : all) chunk->pin();
      return result;
    }
    GpuSpill& gpu = *on((*away)->properties().location.id);
    lock.unlock();
    if (tries == most_tries) {
      gpu.store().warn("spilled memory cannot be shared, and the GPU has no room for it");
      return CUDA_ERROR_OUT_OF_MEMORY;
    }
    gpu.restorer().run(true);
  }
}

CUresult Spill::expose(CUdeviceptr address, Size size, const Attempt& attempt) {
  const auto chunks = [&] {
    std::vector<Chunk*> all;
    for (const AddressMap::Entry& entry : common_.address_map.overlapping(address, size)) all.push_back(entry.chunk);
    return all;
  };
  return expose(chunks, attempt);
}

CUresult Spill::expose(Name name, const Handles::WithHandle& attempt) {
  Chunk* chunk = nullptr;
  const auto chunks = [&] {
    chunk = handles_.find(name);
    return chunk != nullptr ? std::vector{chunk} : std::vector<Chunk*>();
  };
  return expose(chunks, [&] { return chunk != nullptr ? attempt(chunk->handle().get()) : CUDA_ERROR_INVALID_VALUE; });
}

CUresult Spill::expose_allocation(CUdeviceptr address, const Attempt& attempt) {
  std::unique_lock lock(common_.device_access.mutex());
  const Extent extent = describe(address).value_or(Description{}).extent.value_or(Extent{address, 1});
  lock.unlock();
  return expose(extent.address, extent.size, attempt);
}

void Spill::stop_moving() {
  {
    const std::lock_guard lock(common_.device_access.mutex());
    common_.all_pinned = true;
    each_gpu([](GpuSpill& gpu) { gpu.store().refile_all(); });
  }
  each_gpu([](GpuSpill& gpu) { gpu.restorer().run(true); });
  settle();
}

void Spill::explain_refusal(const char* call, CUdeviceptr address) {
  std::unique_lock lock(common_.device_access.mutex());
  const std::optional<Description> found = describe(address);
  lock.unlock();
  if (!found || !found->extent) return;
  const std::string message = std::string(call) +
                              " does not work on memory that can be spilled: take \"spill\" out of " +
                              "the `evict` setting for this program";
  on(found->device)->store().warn(message);
  if (!explained_.exchange(true)) base::tell_user(message);
}

}  // namespace cugate::spill
