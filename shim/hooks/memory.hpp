// Handlers for plain, managed, array and virtual memory. Whatever the driver must refuse goes straight to it.
#pragma once

#include "shim/evict/frameworks.hpp"
#include "shim/ledger/sizes.hpp"
#include "shim/process/process.hpp"

namespace cugate::hooks {

using ledger::Kind;
using process::Process;

inline allocate::Allocator* allocator_of(Process& process, std::optional<CUdevice> device) {
  process::Gpu* gpu = device ? process.gpu(*device) : nullptr;
  return gpu != nullptr ? &gpu->memory() : nullptr;
}

inline std::optional<CUdevice> device_at(const CUmemLocation& location) {
  return location.type == CU_MEM_LOCATION_TYPE_DEVICE ? std::optional(location.id) : std::nullopt;
}

inline std::uint64_t block_name(CUdeviceptr address) { return address; }
inline std::uint64_t block_name(const void* handle) { return reinterpret_cast<std::uintptr_t>(handle); }

// `size` is read before the call and after it, when a pitch is known.
template <class Name, class Call>
CUresult allocating(Process& process, Name* name, Kind kind, const Size& size, const Call& call) {
  const auto context = name != nullptr ? process.contexts().current() : std::nullopt;
  allocate::Allocator* allocator = context ? allocator_of(process, context->device) : nullptr;
  if (allocator == nullptr) return call();
  auto [result, hold] = kind == Kind::managed ? allocator->allocate_lazily(size, std::cref(call))
                                              : allocator->allocate(size, std::cref(call));
  if (hold) process.blocks().add(block_name(*name), context->handle, hold->commit(kind, size));
  return result;
}

constexpr auto allocate = [](Process& process, auto& real, CUdeviceptr* address, std::size_t size) {
  return allocating(process, address, Kind::plain, size, [&] { return real(address, size); });
};

constexpr auto allocate_pitched = [](Process& process, auto& real, CUdeviceptr* address, std::size_t* pitch,
                                     std::size_t width, std::size_t height, unsigned element) {
  Size size = ledger::pitched_size(width, height);
  return allocating(process, pitch != nullptr ? address : nullptr, Kind::plain, size, [&] {
    const CUresult result = real(address, pitch, width, height, element);
    if (result == CUDA_SUCCESS && pitch != nullptr) size = *pitch * height;
    return result;
  });
};

constexpr auto allocate_managed = [](Process& process, auto& real, CUdeviceptr* address, std::size_t size,
                                     unsigned flags) {
  return allocating(process, address, Kind::managed, size, [&] { return real(address, size, flags); });
};

constexpr auto create_array = [](Process& process, auto& real, CUarray* array, const CUDA_ARRAY_DESCRIPTOR* shape) {
  if (shape == nullptr) return real(array, shape);
  const Size size = ledger::array_size({shape->Width, shape->Height, 0, shape->Format, shape->NumChannels, 0});
  return allocating(process, array, Kind::arrays, size, [&] { return real(array, shape); });
};

constexpr auto create_array_3d = [](Process& process, auto& real, auto* array, const CUDA_ARRAY3D_DESCRIPTOR* shape,
                                    auto... levels) {
  if (shape == nullptr) return real(array, shape, levels...);
  const Size size = ledger::array_size(*shape, levels...);
  return allocating(process, array, Kind::arrays, size, [&] { return real(array, shape, levels...); });
};

// The stream-ordered free takes plain blocks too.
constexpr auto free_block = [](Process& process, auto& real, auto name, auto... stream) -> CUresult {
  if constexpr (std::is_same_v<decltype(name), CUdeviceptr> && sizeof...(stream) == 0) {
    if (evict::must_postpone_frees() && process.blocks().postpone_free(name)) return CUDA_SUCCESS;
  }
  const auto call = [&] { return real(name, stream...); };
  return process.blocks().free(block_name(name), std::cref(call));
};

constexpr auto create_handle = [](Process& process, auto& real, CUmemGenericAllocationHandle* handle, std::size_t size,
                                  const CUmemAllocationProp* properties, unsigned long long flags) {
  const auto call = [&] { return real(handle, size, properties, flags); };
  allocate::Allocator* allocator =
      handle != nullptr && properties != nullptr ? allocator_of(process, device_at(properties->location)) : nullptr;
  if (allocator == nullptr) return call();
  auto [result, hold] = allocator->allocate(size, std::cref(call));
  if (hold) process.blocks().add_handle(*handle, hold->commit(Kind::mapped, size));
  return result;
};

constexpr auto release_handle = [](Process& process, auto& real, CUmemGenericAllocationHandle handle) {
  return process.blocks().release(handle, [&] { return real(handle); });
};

constexpr auto retain_handle = [](Process& process, auto& real, CUmemGenericAllocationHandle* handle, void* address) {
  const CUresult result = real(handle, address);
  if (result == CUDA_SUCCESS) process.blocks().retained(*handle, block_name(address));
  return result;
};

constexpr auto map_handle = [](Process& process, auto& real, CUdeviceptr address, std::size_t size, std::size_t offset,
                               CUmemGenericAllocationHandle handle, unsigned long long flags) {
  const CUresult result = real(address, size, offset, handle, flags);
  if (result == CUDA_SUCCESS) process.blocks().mapped(address, handle);
  return result;
};

constexpr auto unmap_range = [](Process& process, auto& real, CUdeviceptr address, std::size_t size) {
  evict::must_postpone_frees();  // an unmap does not wait, but it is a step in emptying a cache
  return process.blocks().unmap(address, size, [&] { return real(address, size); });
};

constexpr auto set_context_limit = [](Process& process, auto& real, CUlimit which, std::size_t value) {
  const std::optional<contexts::Context> context = process.contexts().current();
  allocate::Allocator* allocator = context ? allocator_of(process, context->device) : nullptr;
  const auto call = [&] { return real(which, value); };
  return allocator != nullptr ? allocator->set_context_limit(which, value, std::cref(call)) : call();
};

}  // namespace cugate::hooks
