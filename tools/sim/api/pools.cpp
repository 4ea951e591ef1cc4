// Stream-ordered allocation. A pool keeps freed memory until a synchronisation finds it past its threshold.
#include <algorithm>
#include "tools/sim/core/capture.hpp"
#include "tools/sim/core/graph_memory.hpp"

namespace cugate::sim {
namespace {

struct Pool : Object {
  explicit Pool(const CUmemPoolProps& properties, std::optional<int> gpu)
      : properties(properties),
        reserve(gpu),
        grants(gpu ? Grants::only(*gpu) : Grants{1U << max_gpus, 1U << max_gpus}) {}

  CUmemPoolProps properties;
  Reserve reserve;
  Grants grants;
  uint64_t threshold = 0;
  std::array<int, 3> reuse{1, 1, 1};
  bool is_default = false;
};
using PoolPtr = std::shared_ptr<Pool>;

struct Pools {
  std::vector<std::weak_ptr<Pool>> all;
  std::array<PoolPtr, max_gpus> defaults;
  std::array<PoolPtr, max_gpus> chosen;
};

Pools& pools() { return immortal<Pools>(); }
PoolPtr find_pool(CUmemoryPool handle) { return find<Pool>(handle, CUDA_ERROR_INVALID_VALUE); }
CUmemoryPool handle_of(const PoolPtr& pool) { return reinterpret_cast<CUmemoryPool>(pool.get()); }

CUmemPoolProps properties_for(CUdevice device) {
  return {.allocType = CU_MEM_ALLOCATION_TYPE_PINNED, .location = {CU_MEM_LOCATION_TYPE_DEVICE, device}};
}

PoolPtr create_pool(const CUmemPoolProps& properties) {
  const bool managed = static_cast<unsigned>(properties.allocType) == 2;  // From CUDA 13.0.
  check(managed || (properties.allocType == CU_MEM_ALLOCATION_TYPE_PINNED &&
                    properties.location.type != CU_MEM_LOCATION_TYPE_INVALID));
  const bool on_device = !managed && properties.location.type == CU_MEM_LOCATION_TYPE_DEVICE;
  auto pool =
      std::make_shared<Pool>(properties, on_device ? std::optional(gpu_of(properties.location.id)) : std::nullopt);
  if (managed) pool->grants = Grants::all();
  std::erase_if(pools().all, [](const auto& old) { return old.expired(); });
  pools().all.push_back(pool);
  publish<CUmemoryPool>(pool);
  return pool;
}

PoolPtr default_pool(CUdevice device) {
  PoolPtr& pool = pools().defaults[gpu_of(device)];
  if (!pool) pool = create_pool(properties_for(device));
  pool->is_default = true;
  return pool;
}

PoolPtr current_pool(CUdevice device) {
  const PoolPtr& chosen = pools().chosen[gpu_of(device)];
  return chosen ? chosen : default_pool(device);
}

void allocate(CUdeviceptr* address, size_t size, const PoolPtr& pool, const StreamPtr& stream) {
  need(address) = 0;
  if (size == 0) return;
  if (stream->capture) {
    CUDA_MEM_ALLOC_NODE_PARAMS_v2 parameters{.poolProps = properties_for(pool->properties.location.id),
                                             .bytesize = size};
    submit(stream, make_allocation(parameters));
    *address = parameters.dptr;
    return;
  }
  join_legacy(stream);
  const size_t bytes = round_up(size, block_alignment);
  check(!pool->properties.maxSize || pool->reserve.used + bytes <= pool->properties.maxSize, CUDA_ERROR_OUT_OF_MEMORY);
  pool->reserve.ensure(bytes);
  *address = allocate_region({Kind::pooled, size, pool->properties.location.id, nullptr, pool->grants, 0, pool}).base;
  pool->reserve.lend(bytes);
}

uint64_t& statistic(Pool& pool, CUmemPool_attribute attribute) {
  uint64_t* const fields[] = {&pool.threshold, &pool.reserve.reserved, &pool.reserve.reserved_high, &pool.reserve.used,
                              &pool.reserve.used_high};
  check(attribute >= CU_MEMPOOL_ATTR_RELEASE_THRESHOLD && attribute <= CU_MEMPOOL_ATTR_USED_MEM_HIGH);
  return *fields[attribute - CU_MEMPOOL_ATTR_RELEASE_THRESHOLD];
}

int* reuse_switch(Pool& pool, CUmemPool_attribute attribute) {
  return attribute >= 1 && attribute < CU_MEMPOOL_ATTR_RELEASE_THRESHOLD ? &pool.reuse[attribute - 1] : nullptr;
}

}  // namespace

void free_in_order(CUdeviceptr address, const StreamPtr& stream) {
  Region& region = region_from(address);
  if (const auto block = std::dynamic_pointer_cast<GraphBlock>(region.source)) {
    check(block->live);
    return queue_free(block, stream);
  }
  const auto pool = std::dynamic_pointer_cast<Pool>(region.source);
  check((pool || region.kind == Kind::device) && !region.freed);
  region.freed = true;
  const uint64_t bytes = round_up(region.size, block_alignment);
  if (pool) pool->reserve.take_back(bytes);
  const Chore finish = [=, id = region.id] {
    if (pool) pool->reserve.freeing -= bytes;
    if (region_at(address) && region_at(address)->id == id) remove_region(address);
  };
  stream ? push(stream, finish) : finish();
}

void release_pools() {
  for (const auto& each : pools().all) {
    if (const PoolPtr pool = each.lock()) pool->reserve.trim(pool->threshold);
  }
}

SIM_STREAM_API(cuMemAllocAsync, CUdeviceptr* address, size_t size, CUstream handle) {
  const StreamPtr stream = resolve(handle);
  allocate(address, size, current_pool(stream->context->device), stream);
}

SIM_STREAM_API(cuMemAllocFromPoolAsync, CUdeviceptr* address, size_t size, CUmemoryPool pool, CUstream stream) {
  allocate(address, size, find_pool(pool), resolve(stream));
}

SIM_STREAM_API(cuMemFreeAsync, CUdeviceptr address, CUstream handle) {
  const StreamPtr stream = resolve(handle);
  if (!address) return;
  if (stream->capture) return submit(stream, make_free(address));
  join_legacy(stream);
  free_in_order(address, stream);
}

SIM_API(cuDeviceGetDefaultMemPool, CUmemoryPool* pool, CUdevice device) {
  need(pool) = handle_of(default_pool(device));
}
SIM_API(cuDeviceGetMemPool, CUmemoryPool* pool, CUdevice device) { need(pool) = handle_of(current_pool(device)); }

SIM_API(cuDeviceSetMemPool, CUdevice device, CUmemoryPool handle) {
  const PoolPtr pool = find_pool(handle);
  check(pool->properties.location.type == CU_MEM_LOCATION_TYPE_DEVICE && pool->properties.location.id == device);
  pools().chosen[gpu_of(device)] = pool;
}

SIM_API(cuMemPoolCreate, CUmemoryPool* pool, const CUmemPoolProps* properties) {
  check(pool != nullptr);
  *pool = handle_of(create_pool(need(properties)));
}

// Its memory goes back when its last block is freed.
SIM_API(cuMemPoolDestroy, CUmemoryPool handle) {
  const PoolPtr pool = find_pool(handle);
  check(!pool->is_default);
  std::ranges::replace(pools().chosen, pool, PoolPtr());
  withdraw<Pool>(handle);
}

SIM_API(cuMemPoolTrimTo, CUmemoryPool pool, size_t keep) { find_pool(pool)->reserve.trim(keep); }

SIM_API(cuMemPoolGetAttribute, CUmemoryPool handle, CUmemPool_attribute attribute, void* value) {
  Pool& pool = *find_pool(handle);
  if (const int* on = reuse_switch(pool, attribute)) {
    need(static_cast<int*>(value)) = *on;
  } else {
    need(static_cast<uint64_t*>(value)) = statistic(pool, attribute);
  }
}

SIM_API(cuMemPoolSetAttribute, CUmemoryPool handle, CUmemPool_attribute attribute, void* value) {
  Pool& pool = *find_pool(handle);
  if (int* on = reuse_switch(pool, attribute)) {
    *on = need(static_cast<int*>(value));
  } else if (attribute == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD) {
    pool.threshold = need(static_cast<uint64_t*>(value));
  } else {
    check(attribute == CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH || attribute == CU_MEMPOOL_ATTR_USED_MEM_HIGH);
    check(need(static_cast<uint64_t*>(value)) == 0);
    statistic(pool, attribute) = attribute == CU_MEMPOOL_ATTR_USED_MEM_HIGH ? pool.reserve.used : pool.reserve.reserved;
  }
}

SIM_API(cuMemPoolSetAccess, CUmemoryPool handle, const CUmemAccessDesc* changes, size_t count) {
  const PoolPtr pool = find_pool(handle);
  for (const CUmemAccessDesc& change : std::span(&need(changes), count)) pool->grants.apply(change);
  for (auto& [base, region] : address_space().regions) {
    if (region.source == pool) region.grants = pool->grants;
  }
}

SIM_API(cuMemPoolGetAccess, CUmemAccess_flags* flags, CUmemoryPool pool, CUmemLocation* location) {
  need(flags) = find_pool(pool)->grants.of(need(location));
}

}  // namespace cugate::sim
