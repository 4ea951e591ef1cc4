// Handlers for plain, managed, array and virtual memory. Each takes the process's Allocators, the driver's function and
// the call's arguments, on the program's thread. Whatever the driver must refuse goes straight to it.
#pragma once

#include "shim/allocate/allocators.hpp"
#include "shim/ledger/evictor_thread.hpp"
#include "shim/ledger/sizes.hpp"

namespace cugate::allocate::handlers {

using ledger::Kind;

inline std::optional<CUdevice> device_at(const CUmemLocation& location) {
  return location.type == CU_MEM_LOCATION_TYPE_DEVICE ? std::optional(location.id) : std::nullopt;
}

inline std::optional<CUdevice> device_of(Allocators& all, CUstream stream) {
  const std::optional<contexts::Context> context = all.contexts.of_stream(stream);
  return context ? std::optional(context->device) : std::nullopt;
}

inline std::uint64_t block_name(CUdeviceptr address) { return address; }
inline std::uint64_t block_name(const void* handle) { return reinterpret_cast<std::uintptr_t>(handle); }

inline std::shared_ptr<ledger::Backing> charged(ledger::Ledger::Hold& hold, Kind kind, Size size,
                                                std::optional<CUmemGenericAllocationHandle> handle = std::nullopt) {
  return std::make_shared<ledger::Backing>(
      ledger::Backing{ledger::Ledger::commit(std::move(hold), kind, size), handle});
}

// Sends the call along the path in allocator.hpp, and puts what it allocated into the table.
// `size` is read before the call and after it, when a pitch is known.
template <class Name, class Call>
CUresult allocate_and_note(Allocators& all, Name* name, Kind kind, const Size& size, const Call& call) {
  const auto context = name != nullptr ? all.contexts.current() : std::nullopt;
  Allocator* allocator = context ? all.on(context->device) : nullptr;
  if (allocator == nullptr) return call();
  auto [result, hold] = kind == Kind::managed ? allocator->allocate_lazily(size, std::cref(call))
                                              : allocator->allocate(size, std::cref(call), kind);
  // An array's handle stands for no range of addresses.
  const Size extent = kind == Kind::arrays ? 1 : size;
  if (hold) all.table.add({block_name(*name), extent, context->handle, charged(hold, kind, size)});
  return result;
}

constexpr auto allocate = [](Allocators& all, auto& real, CUdeviceptr* address, std::size_t size) {
  return allocate_and_note(all, address, Kind::plain, size, [&] { return real(address, size); });
};

constexpr auto allocate_pitched = [](Allocators& all, auto& real, CUdeviceptr* address, std::size_t* pitch,
                                     std::size_t width, std::size_t height, unsigned element) {
  Size size = ledger::pitched_size(width, height);
  return allocate_and_note(all, pitch != nullptr ? address : nullptr, Kind::plain, size, [&] {
    const CUresult result = real(address, pitch, width, height, element);
    if (result == CUDA_SUCCESS && pitch != nullptr) size = *pitch * height;
    return result;
  });
};

constexpr auto allocate_managed = [](Allocators& all, auto& real, CUdeviceptr* address, std::size_t size,
                                     unsigned flags) {
  return allocate_and_note(all, address, Kind::managed, size, [&] { return real(address, size, flags); });
};

constexpr auto create_array = [](Allocators& all, auto& real, CUarray* array, const CUDA_ARRAY_DESCRIPTOR* shape) {
  if (shape == nullptr) return real(array, shape);
  const Size size = ledger::array_size({shape->Width, shape->Height, 0, shape->Format, shape->NumChannels, 0});
  return allocate_and_note(all, array, Kind::arrays, size, [&] { return real(array, shape); });
};

constexpr auto create_array_3d = [](Allocators& all, auto& real, auto* array, const CUDA_ARRAY3D_DESCRIPTOR* shape,
                                    auto... levels) {
  if (shape == nullptr) return real(array, shape, levels...);
  const Size size = ledger::array_size(*shape, levels...);
  return allocate_and_note(all, array, Kind::arrays, size, [&] { return real(array, shape, levels...); });
};

// The stream-ordered free takes plain blocks too.
constexpr auto free_block = [](Allocators& all, auto& real, auto name, auto... stream) -> CUresult {
  if constexpr (std::is_same_v<decltype(name), CUdeviceptr> && sizeof...(stream) == 0) {
    if (ledger::must_postpone_frees() && all.table.postpone_free(name)) return CUDA_SUCCESS;
  }
  const auto call = [&] { return real(name, stream...); };
  return all.table.free(block_name(name), std::cref(call));
};

constexpr auto create_handle = [](Allocators& all, auto& real, CUmemGenericAllocationHandle* handle, std::size_t size,
                                  const CUmemAllocationProp* properties, unsigned long long flags) {
  const auto call = [&] { return real(handle, size, properties, flags); };
  Allocator* allocator = handle != nullptr && properties != nullptr ? all.on(device_at(properties->location)) : nullptr;
  if (allocator == nullptr) return call();
  auto [result, hold] = allocator->allocate(size, std::cref(call), Kind::mapped);
  if (hold) all.table.add_handle(charged(hold, Kind::mapped, size, *handle));
  return result;
};

constexpr auto release_handle = [](Allocators& all, auto& real, CUmemGenericAllocationHandle handle) {
  return all.table.release(handle, [&] { return real(handle); });
};

constexpr auto retain_handle = [](Allocators& all, auto& real, CUmemGenericAllocationHandle* handle, void* address) {
  const CUresult result = real(handle, address);
  if (result == CUDA_SUCCESS) all.table.retained(*handle, block_name(address));
  return result;
};

constexpr auto map_handle = [](Allocators& all, auto& real, CUdeviceptr address, std::size_t size, std::size_t offset,
                               CUmemGenericAllocationHandle handle, unsigned long long flags) {
  const CUresult result = real(address, size, offset, handle, flags);
  if (result == CUDA_SUCCESS) all.table.mapped(address, size, handle);
  return result;
};

constexpr auto unmap_range = [](Allocators& all, auto& real, CUdeviceptr address, std::size_t size) {
  ledger::must_postpone_frees();  // an unmap does not wait, but it is a step in emptying a cache
  return all.table.unmap(address, size, [&] { return real(address, size); });
};

constexpr auto set_context_limit = [](Allocators& all, auto& real, CUlimit which, std::size_t value) {
  Allocator* allocator = all.on(device_of(all, CU_STREAM_LEGACY));
  const auto call = [&] { return real(which, value); };
  return allocator != nullptr ? allocator->set_context_limit(which, value, std::cref(call)) : call();
};

}  // namespace cugate::allocate::handlers
