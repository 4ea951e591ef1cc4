// Handlers for stream-ordered allocation, and for the memory of graphs.
#pragma once

#include "shim/hooks/flavour.hpp"
#include "shim/hooks/memory.hpp"

namespace cugate::hooks {

inline std::optional<CUdevice> device_of(Process& process, CUstream stream) {
  const std::optional<contexts::Context> context = process.contexts().of_stream(stream);
  return context ? std::optional(context->device) : std::nullopt;
}

template <class Call>
CUresult adding_allocation_node(Process& process, std::optional<CUdevice> device, Size size, const Call& call) {
  allocate::Allocator* allocator = allocator_of(process, device);
  if (allocator == nullptr) return call();
  process.blocks().note_graph_allocation();
  return allocator->allocate_in_graph(size, std::cref(call));
}

template <class Call>
CUresult allocating_in_order(Process& process, std::optional<CUdevice> device, const allocate::PoolRequest& request,
                             const Call& call) {
  if (request.address == nullptr) return call();
  if (process.captures().captures(request.stream)) return adding_allocation_node(process, device, request.size, call);
  allocate::Allocator* allocator = allocator_of(process, device);
  return allocator != nullptr ? allocator->allocate_from_pool(request, std::cref(call)) : call();
}

template <Flavour F>
constexpr auto allocate_async =
    [](Process& process, auto& real, CUdeviceptr* address, std::size_t size, CUstream stream) {
      const std::optional<CUdevice> device = device_of(process, explicit_stream(stream, F));
      return allocating_in_order(process, device, {nullptr, explicit_stream(stream, F), address, size},
                                 [&] { return real(address, size, stream); });
    };

// A managed pool's blocks count as cuMemAllocManaged's do, wherever their pages are. They outlive the stream's context.
template <class Call>
CUresult allocating_from_managed_pool(Process& process, const allocate::PoolRequest& request, const Call& call) {
  const std::optional<CUdevice> device = request.address != nullptr ? device_of(process, request.stream) : std::nullopt;
  if (process.captures().captures(request.stream)) return adding_allocation_node(process, device, request.size, call);
  allocate::Allocator* allocator = allocator_of(process, device);
  if (allocator == nullptr || request.size == 0) return call();
  auto [result, hold] = allocator->allocate_lazily(request.size, std::cref(call));
  if (hold) process.blocks().add(*request.address, nullptr, hold->commit(Kind::managed, request.size));
  return result;
}

template <Flavour F>
constexpr auto allocate_from_pool =
    [](Process& process, auto& real, CUdeviceptr* address, std::size_t size, CUmemoryPool pool, CUstream stream) {
      const allocate::PoolRequest request{pool, explicit_stream(stream, F), address, size};
      const auto call = [&] { return real(address, size, pool, stream); };
      const std::optional<CUdevice> device = process.blocks().device_of(pool);
      if (!device && process.blocks().is_managed(pool)) return allocating_from_managed_pool(process, request, call);
      return allocating_in_order(process, device, request, call);
    };

inline CUresult learn_pool(Process& process, CUresult result, CUmemoryPool* pool, const CUmemLocation& location,
                           CUmemAllocationType type) {
  constexpr unsigned managed = 2;  // CU_MEM_ALLOCATION_TYPE_MANAGED, from CUDA 13.0
  if (result == CUDA_SUCCESS && static_cast<unsigned>(type) == managed) process.blocks().add_managed_pool(*pool);
  if (result == CUDA_SUCCESS && device_at(location) && type == CU_MEM_ALLOCATION_TYPE_PINNED) {
    process.blocks().add_pool(*pool, location.id);
  }
  return result;
}

constexpr auto create_pool = [](Process& process, auto& real, CUmemoryPool* pool, const CUmemPoolProps* properties) {
  if (properties == nullptr) return real(pool, properties);
  return learn_pool(process, real(pool, properties), pool, properties->location, properties->allocType);
};

constexpr auto get_device_pool = [](Process& process, auto& real, CUmemoryPool* pool, CUdevice device) {
  return learn_pool(process, real(pool, device), pool, {CU_MEM_LOCATION_TYPE_DEVICE, device},
                    CU_MEM_ALLOCATION_TYPE_PINNED);
};

constexpr auto get_pool = [](Process& process, auto& real, CUmemoryPool* pool, CUmemLocation* location,
                             CUmemAllocationType type) {
  if (location == nullptr) return real(pool, location, type);
  return learn_pool(process, real(pool, location, type), pool, *location, type);
};

constexpr auto destroy_pool = [](Process& process, auto& real, CUmemoryPool pool) {
  process::Gpu* gpu = process.joined(process.blocks().device_of(pool).value_or(-1));
  const auto call = [&] { return real(pool); };
  const CUresult result = gpu != nullptr ? gpu->memory().pools().destroy(pool, call) : call();
  if (result == CUDA_SUCCESS) process.blocks().forget_pool(pool);
  return result;
};

constexpr auto add_allocation_node = [](Process& process, auto& real, CUgraphNode* node, CUgraph graph,
                                        const CUgraphNode* after, std::size_t count,
                                        CUDA_MEM_ALLOC_NODE_PARAMS* block) {
  const auto call = [&] { return real(node, graph, after, count, block); };
  return block != nullptr ? adding_allocation_node(process, device_at(block->poolProps.location), block->bytesize, call)
                          : call();
};

// Both versions end with the node's parameters.
constexpr auto add_node = [](Process& process, auto& real, auto... arguments) {
  const CUgraphNodeParams* node = std::get<sizeof...(arguments) - 1>(std::tie(arguments...));
  const auto call = [&] { return real(arguments...); };
  if (node == nullptr || node->type != CU_GRAPH_NODE_TYPE_MEM_ALLOC) return call();
  return adding_allocation_node(process, device_at(node->alloc.poolProps.location), node->alloc.bytesize, call);
};

// A graph takes its memory when it is uploaded or launched. A program without such graphs pays one load.
template <Flavour F, const auto& Handler>
constexpr auto with_graph_memory = [](Process& process, auto& real, CUgraphExec exec, CUstream stream) {
  const auto call = [&] { return Handler(process, real, exec, stream); };
  const CUstream target = explicit_stream(stream, F);
  if (!process.blocks().graphs_allocate() || process.captures().captures(target)) return call();
  allocate::Allocator* allocator = allocator_of(process, device_of(process, target));
  return allocator != nullptr ? allocator->run_graph(exec, target, std::cref(call)) : call();
};

constexpr auto forward = [](Process&, auto& real, auto... arguments) { return real(arguments...); };

}  // namespace cugate::hooks
