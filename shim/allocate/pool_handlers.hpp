// Handlers for stream-ordered allocation, and for the memory of graphs. They are called as those in handlers.hpp are.
// An allocation on a stream that is being captured becomes a node, which takes its memory when its graph runs.
#pragma once
#include <tuple>
#include "shim/allocate/handlers.hpp"
#include "shim/contexts/flavour.hpp"

namespace cugate::allocate::handlers {

using contexts::Flavour;

template <class Call>
CUresult adding_allocation_node(Allocators& all, std::optional<CUdevice> device, Size size, const Call& call) {
  Allocator* allocator = all.on(device);
  if (allocator == nullptr) return call();
  all.table.note_graph_allocation();
  return allocator->allocate_in_graph(size, std::cref(call));
}

template <class Call>
CUresult allocating_in_order(Allocators& all, std::optional<CUdevice> device, const PoolRequest& request,
                             const Call& call) {
  if (request.address == nullptr) return call();
  if (all.captures.captures(request.stream)) return adding_allocation_node(all, device, request.size, call);
  Allocator* allocator = all.on(device);
  return allocator != nullptr ? allocator->allocate_from_pool(request, std::cref(call)) : call();
}

template <Flavour F>
constexpr auto allocate_async = [](Allocators& all, auto& real, CUdeviceptr* address, std::size_t size,
                                   CUstream stream) {
  const PoolRequest request{nullptr, explicit_stream(stream, F), address, size};
  return allocating_in_order(all, device_of(all, request.stream), request, [&] { return real(address, size, stream); });
};

// A managed pool's blocks count as cuMemAllocManaged's do, wherever their pages are. They outlive the stream's context.
template <class Call>
CUresult allocating_from_managed_pool(Allocators& all, const PoolRequest& request, const Call& call) {
  const std::optional<CUdevice> device = request.address != nullptr ? device_of(all, request.stream) : std::nullopt;
  if (all.captures.captures(request.stream)) return adding_allocation_node(all, device, request.size, call);
  Allocator* allocator = all.on(device);
  if (allocator == nullptr || request.size == 0) return call();
  auto [result, hold] = allocator->allocate_lazily(request.size, std::cref(call));
  if (hold) all.table.add({*request.address, request.size, nullptr, charged(hold, Kind::managed, request.size)});
  return result;
}

template <Flavour F>
constexpr auto allocate_from_pool =
    [](Allocators& all, auto& real, CUdeviceptr* address, std::size_t size, CUmemoryPool pool, CUstream stream) {
      const PoolRequest request{pool, explicit_stream(stream, F), address, size};
      const auto call = [&] { return real(address, size, pool, stream); };
      const std::optional<CUdevice> device = all.table.device_of(pool);
      if (!device && all.table.is_managed(pool)) return allocating_from_managed_pool(all, request, call);
      return allocating_in_order(all, device, request, call);
    };

inline CUresult learn_pool(Allocators& all, CUresult result, CUmemoryPool* pool, const CUmemLocation& location,
                           CUmemAllocationType type) {
  constexpr unsigned managed = 2;  // CU_MEM_ALLOCATION_TYPE_MANAGED, from CUDA 13.0
  if (result == CUDA_SUCCESS && static_cast<unsigned>(type) == managed) all.table.add_pool(*pool, std::nullopt);
  if (result == CUDA_SUCCESS && device_at(location) && type == CU_MEM_ALLOCATION_TYPE_PINNED)
    all.table.add_pool(*pool, location.id);
  return result;
}

constexpr auto create_pool = [](Allocators& all, auto& real, CUmemoryPool* pool, const CUmemPoolProps* properties) {
  if (properties == nullptr) return real(pool, properties);
  return learn_pool(all, real(pool, properties), pool, properties->location, properties->allocType);
};

constexpr auto get_device_pool = [](Allocators& all, auto& real, CUmemoryPool* pool, CUdevice device) {
  return learn_pool(all, real(pool, device), pool, {CU_MEM_LOCATION_TYPE_DEVICE, device},
                    CU_MEM_ALLOCATION_TYPE_PINNED);
};

constexpr auto get_pool = [](Allocators& all, auto& real, CUmemoryPool* pool, CUmemLocation* location,
                             CUmemAllocationType type) {
  if (location == nullptr) return real(pool, location, type);
  return learn_pool(all, real(pool, location, type), pool, *location, type);
};

constexpr auto destroy_pool = [](Allocators& all, auto& real, CUmemoryPool pool) {
  Allocator* allocator = all.find(all.table.device_of(pool).value_or(-1), false);
  const auto call = [&] { return real(pool); };
  const CUresult result = allocator != nullptr ? allocator->destroy_pool(pool, call) : call();
  if (result == CUDA_SUCCESS) all.table.forget_pool(pool);
  return result;
};

constexpr auto add_allocation_node = [](Allocators& all, auto& real, CUgraphNode* node, CUgraph graph,
                                        const CUgraphNode* after, std::size_t count,
                                        CUDA_MEM_ALLOC_NODE_PARAMS* block) {
  const auto call = [&] { return real(node, graph, after, count, block); };
  return block != nullptr ? adding_allocation_node(all, device_at(block->poolProps.location), block->bytesize, call)
                          : call();
};

// Both versions end with the node's parameters.
constexpr auto add_node = [](Allocators& all, auto& real, auto... arguments) {
  const CUgraphNodeParams* node = std::get<sizeof...(arguments) - 1>(std::tie(arguments...));
  const auto call = [&] { return real(arguments...); };
  if (node == nullptr || node->type != CU_GRAPH_NODE_TYPE_MEM_ALLOC) return call();
  return adding_allocation_node(all, device_at(node->alloc.poolProps.location), node->alloc.bytesize, call);
};

}  // namespace cugate::allocate::handlers
