// Handlers that stand in front of those in shim/allocate, where the process spills. Each takes the Spill as well, and
// leaves the call to the other handler by answering nothing.
#pragma once

#include "shim/allocate/pool_handlers.hpp"
#include "shim/driver/later_calls.hpp"
#include "shim/spill/spill.hpp"

namespace cugate::spill::handlers {

using allocate::Allocators;
using allocate::handlers::block_name;
using allocate::handlers::device_of;
using contexts::Flavour;

inline GpuSpill* on(Spill& spill, Allocators& all, std::optional<CUdevice> device) {
  return device && all.on(device) != nullptr ? spill.on(*device) : nullptr;
}

inline bool any_grants(std::span<const CUmemAccessDesc> changes) {
  return std::ranges::any_of(changes, [](const auto& change) { return change.flags != CU_MEM_ACCESS_FLAGS_PROT_NONE; });
}

constexpr auto allocate = [](Spill& spill, Allocators& all, auto&, CUdeviceptr* address, Size size) -> Answer {
  if (address == nullptr || size < smallest_block) return std::nullopt;
  const std::optional<contexts::Context> context = all.contexts.current();
  GpuSpill* gpu = context ? on(spill, all, context->device) : nullptr;
  return gpu != nullptr ? gpu->plain.allocate(address, size, context->handle) : std::nullopt;
};

constexpr auto allocate_pitched = [](Spill& spill, Allocators& all, auto& real, CUdeviceptr* address,
                                     std::size_t* pitch, std::size_t width, std::size_t height,
                                     unsigned element) -> Answer {
  if (pitch == nullptr || (element != 4 && element != 8 && element != 16)) return std::nullopt;
  const Answer answer = allocate(spill, all, real, address, ledger::pitched_size(width, height));
  if (answer == CUDA_SUCCESS) *pitch = ledger::pitched_size(width, 1);
  return answer;
};

constexpr auto free_block = [](Spill& spill, Allocators&, auto&, CUdeviceptr address) {
  // A free in a stream's order does not wait.
  return spill.free(address, ledger::must_postpone_frees() ? std::optional(CU_STREAM_LEGACY) : std::nullopt);
};

// A capture gets the driver's answer: only a graph's own memory can be freed in one.
template <Flavour F>
constexpr auto free_async = [](Spill& spill, Allocators& all, auto&, CUdeviceptr address, CUstream stream) -> Answer {
  const CUstream target = explicit_stream(stream, F);
  return all.captures.captures(target) ? std::nullopt : spill.free(address, target);
};

inline Answer allocate_in_order(Spill& spill, Allocators& all, const allocate::PoolRequest& request) {
  const auto& [pool, stream, address, size] = request;
  if (address == nullptr || size < smallest_block || all.captures.captures(stream)) return {};
  GpuSpill* gpu = on(spill, all, pool != nullptr ? all.table.device_of(pool) : device_of(all, stream));
  return gpu != nullptr ? gpu->arenas.allocate(address, size, pool, stream) : std::nullopt;
}

template <Flavour F>
constexpr auto allocate_async =
    [](Spill& spill, Allocators& all, auto&, CUdeviceptr* address, std::size_t size, CUstream stream) {
      return allocate_in_order(spill, all, {nullptr, explicit_stream(stream, F), address, size});
    };

template <Flavour F>
constexpr auto allocate_from_pool = [](Spill& spill, Allocators& all, auto&, CUdeviceptr* address, std::size_t size,
                                       CUmemoryPool pool, CUstream stream) -> Answer {
  if (pool == nullptr) return std::nullopt;
  return allocate_in_order(spill, all, {pool, explicit_stream(stream, F), address, size});
};

// A pool that can be shared, has a cap or serves special hardware is left to the driver.
constexpr auto create_pool = [](Spill& spill, Allocators& all, auto& real, CUmemoryPool* pool,
                                const CUmemPoolProps* properties) -> Answer {
  const CUresult result = allocate::handlers::create_pool(all, real, pool, properties);
  if (result != CUDA_SUCCESS || properties->handleTypes != CU_MEM_HANDLE_TYPE_NONE || properties->maxSize != 0)
    return result;
  if (driver::usage_of(*properties) != 0) return result;
  if (GpuSpill* gpu = on(spill, all, all.table.device_of(*pool))) gpu->arenas.add_pool(*pool);
  return result;
};

inline Arenas* arenas_of(Spill& spill, Allocators& all, CUmemoryPool pool) {
  GpuSpill* gpu = spill.on(all.table.device_of(pool).value_or(-1));
  return gpu != nullptr ? &gpu->arenas : nullptr;
}

constexpr auto destroy_pool = [](Spill& spill, Allocators& all, auto&, CUmemoryPool pool) -> Answer {
  if (auto* arenas = arenas_of(spill, all, pool)) arenas->forget_pool(pool);
  return std::nullopt;
};

constexpr auto trim_pool = [](Spill& spill, Allocators& all, auto&, CUmemoryPool pool, std::size_t keep) -> Answer {
  if (auto* arenas = arenas_of(spill, all, pool)) arenas->trim(pool, keep);
  return std::nullopt;
};

constexpr auto get_pool_attribute = [](Spill& spill, Allocators& all, auto& real, CUmemoryPool pool,
                                       CUmemPool_attribute attribute, void* value) -> Answer {
  const CUresult result = real(pool, attribute, value);
  auto* arenas = result == CUDA_SUCCESS ? arenas_of(spill, all, pool) : nullptr;
  if (const Size more = arenas != nullptr ? arenas->figure(pool, attribute) : 0)
    *static_cast<cuuint64_t*>(value) += more;
  return result;
};

constexpr auto set_pool_attribute = [](Spill& spill, Allocators& all, auto& real, CUmemoryPool pool,
                                       CUmemPool_attribute attribute, void* value) -> Answer {
  const CUresult result = real(pool, attribute, value);
  if (auto* arenas = result == CUDA_SUCCESS ? arenas_of(spill, all, pool) : nullptr)
    arenas->reset_peak(pool, attribute);
  return result;
};

constexpr auto set_pool_access = [](Spill& spill, Allocators& all, auto& real, CUmemoryPool pool,
                                    const CUmemAccessDesc* changes, std::size_t count) -> Answer {
  const CUresult result = real(pool, changes, count);
  auto* arenas = result == CUDA_SUCCESS ? arenas_of(spill, all, pool) : nullptr;
  const auto grant = [&] { return arenas->grant(pool, {changes, count}); };
  return arenas != nullptr ? spill.change_mapping(any_grants({changes, count}), grant) : result;
};

constexpr auto create_handle = [](Spill& spill, Allocators& all, auto&, CUmemGenericAllocationHandle* handle,
                                  std::size_t size, const CUmemAllocationProp* properties,
                                  unsigned long long flags) -> Answer {
  if (handle == nullptr || properties == nullptr || flags != 0 || size == 0 || size % page != 0) return {};
  GpuSpill* gpu = Handles::can_move(*properties) ? on(spill, all, properties->location.id) : nullptr;
  if (gpu == nullptr) return std::nullopt;
  return spill.handles.create(handle, size, *properties, gpu->spillable);
};

constexpr auto release_handle = [](Spill& spill, Allocators&, auto&, CUmemGenericAllocationHandle handle) {
  return Handles::is_ours(handle) ? Answer(spill.handles.release(handle)) : std::nullopt;
};

constexpr auto retain_handle = [](Spill& spill, Allocators&, auto&, CUmemGenericAllocationHandle* handle,
                                  void* address) { return spill.handles.retain(handle, block_name(address)); };

constexpr auto describe_handle = [](Spill& spill, Allocators&, auto&, CUmemAllocationProp* properties,
                                    CUmemGenericAllocationHandle handle) {
  return Handles::is_ours(handle) ? Answer(spill.handles.describe(properties, handle)) : std::nullopt;
};

constexpr auto map_handle = [](Spill& spill, Allocators&, auto&, CUdeviceptr address, std::size_t size,
                               std::size_t offset, CUmemGenericAllocationHandle handle, unsigned long long flags) {
  const auto map = [&] { return spill.handles.map(address, size, offset, handle, flags); };
  return Handles::is_ours(handle) ? Answer(spill.change_mapping(true, map)) : std::nullopt;
};

constexpr auto unmap_range = [](Spill& spill, Allocators& all, auto& real, CUdeviceptr address, std::size_t size) {
  ledger::must_postpone_frees();  // as in the other handler, which this may not reach
  return spill.handles.unmap(address, size, [&] { return allocate::handlers::unmap_range(all, real, address, size); });
};

constexpr auto set_access = [](Spill& spill, Allocators&, auto& real, CUdeviceptr address, std::size_t size,
                               const CUmemAccessDesc* changes, std::size_t count) {
  const auto call = [&] { return real(address, size, changes, count); };
  const std::span all(changes, changes != nullptr ? count : 0);
  return spill.change_mapping(any_grants(all) && spill.is_movable(address),
                              [&] { return spill.handles.set_access(address, size, all, call); });
};

constexpr auto get_access = [](Spill& spill, Allocators&, auto& real, unsigned long long* flags,
                               const CUmemLocation* location, CUdeviceptr address) -> Answer {
  return spill.inspect(address, [&] { return real(flags, location, address); }, {});
};

constexpr auto get_address_range = [](Spill& spill, Allocators&, auto& real, CUdeviceptr* base, std::size_t* size,
                                      CUdeviceptr address) -> Answer {
  const auto correct = [&](const Spill::Description& truth) {
    const Extent extent = truth.extent.value_or(truth.block);
    if (base != nullptr) *base = extent.address;
    if (size != nullptr) *size = extent.size;
  };
  return spill.inspect(
      address, [&] { return real(base, size, address); }, correct);
};

constexpr auto get_pointer_attribute = [](Spill& spill, Allocators&, auto& real, void* value,
                                          CUpointer_attribute attribute, CUdeviceptr address) -> Answer {
  const auto call = [&] { return real(value, attribute, address); };
  if (attribute == CU_POINTER_ATTRIBUTE_P2P_TOKENS) return spill.expose_allocation(address, call);
  return spill.inspect(address, call, [&](const Spill::Description& truth) { truth.correct(attribute, value); });
};

constexpr auto get_pointer_attributes = [](Spill& spill, Allocators&, auto& real, unsigned count,
                                           CUpointer_attribute* attributes, void** values,
                                           CUdeviceptr address) -> Answer {
  const auto correct = [&](const Spill::Description& truth) {
    for (unsigned i = 0; i < count; ++i) truth.correct(attributes[i], values[i]);
  };
  return spill.inspect(
      address, [&] { return real(count, attributes, values, address); }, correct);
};

// RDMA libraries set CU_POINTER_ATTRIBUTE_SYNC_MEMOPS on what they register, and go on if that fails.
constexpr auto set_pointer_attribute = [](Spill& spill, Allocators&, auto& real, const void* value,
                                          CUpointer_attribute attribute, CUdeviceptr address) -> Answer {
  if (attribute != CU_POINTER_ATTRIBUTE_SYNC_MEMOPS) return std::nullopt;
  if (const CUresult pinned = spill.expose_allocation(address, [] { return CUDA_SUCCESS; }); pinned != CUDA_SUCCESS)
    return pinned;
  const CUresult result = real(value, attribute, address);
  if (result == CUDA_ERROR_NOT_SUPPORTED) spill.explain_refusal("cuPointerSetAttribute", address);
  return result;
};

// It asks for no current context, which the block has of its own.
constexpr auto get_ipc_handle = [](Spill& spill, Allocators&, auto&, CUipcMemHandle* handle, CUdeviceptr address) {
  return handle != nullptr ? spill.export_allocation(handle, address) : std::nullopt;
};

// For the calls that export memory, or bind it to a multicast object or a logical endpoint. `At` is the position of
// the handle among the arguments.
template <std::size_t At>
constexpr auto share_handle = [](Spill& spill, Allocators&, auto& real, auto... rest) -> Answer {
  std::tuple arguments(rest...);
  if (!Handles::is_ours(std::get<At>(arguments))) return std::nullopt;
  return spill.expose(std::get<At>(arguments), [&](CUmemGenericAllocationHandle own) {
    std::get<At>(arguments) = own;
    return std::apply(real, arguments);
  });
};

// The same for an address, which the size follows.
template <std::size_t At>
constexpr auto share_range = [](Spill& spill, Allocators&, auto& real, auto... rest) -> Answer {
  const std::tuple arguments(rest...);
  return spill.expose(block_name(std::get<At>(arguments)), std::get<At + 1>(arguments), [&] { return real(rest...); });
};

// Only the call that enables it has flags.
constexpr auto change_peer_access = [](Spill& spill, Allocators& all, auto& real, CUcontext peer,
                                       auto... flags) -> Answer {
  constexpr bool enables = sizeof...(flags) != 0;
  if (const CUresult result = real(peer, flags...); result != CUDA_SUCCESS) return result;
  const std::optional<contexts::Context> user = all.contexts.current(), owner = all.contexts.find(peer);
  GpuSpill* gpu = user && owner ? on(spill, all, owner->device) : nullptr;
  const auto mirror = [&] { return gpu->plain.mirror_peer_access(peer, *user, enables); };
  const CUresult result = gpu != nullptr ? spill.change_mapping(enables, mirror) : CUDA_SUCCESS;
  if (result != CUDA_SUCCESS && enables) {
    gpu->plain.mirror_peer_access(peer, *user, false);
    driver::cuda().cuCtxDisablePeerAccess(peer);
  }
  return result;
};

}  // namespace cugate::spill::handlers
