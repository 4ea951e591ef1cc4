// Handlers for the calls that say how large a GPU is and how much of it is free.
#pragma once

#include "shim/process/nvml_view.hpp"
#include "shim/process/process.hpp"

namespace cugate::process::handlers {

// Either pointer may be null, and both figures are needed for each.
constexpr auto get_memory_info = [](Process& process, auto& real, std::size_t* free, std::size_t* total) {
  Gpu* gpu = process.gpu_of(CU_STREAM_LEGACY);
  if (gpu == nullptr) return real(free, total);
  const auto read = [&]() -> std::optional<Usage> {
    if (real(free, total) != CUDA_SUCCESS) return std::nullopt;
    if (free != nullptr && total != nullptr) return Usage{excess(*total, *free), *total};
    std::size_t real_free = 0, real_total = 0;
    if (real.function(&real_free, &real_total) != CUDA_SUCCESS) return std::nullopt;
    return Usage{excess(real_total, real_free), real_total};
  };
  if (const std::optional<Usage> shown = gpu->memory().shown(std::cref(read))) {
    if (free != nullptr) *free = shown->free();
    if (total != nullptr) *total = shown->capacity;
  }
  return real.answer.value_or(CUDA_SUCCESS);
};

// The runtime asks this of every device, so it joins no board.
constexpr auto get_total_memory = [](Process& process, auto& real, std::size_t* total, CUdevice device) {
  const CUresult result = real(total, device);
  if (result != CUDA_SUCCESS || total == nullptr) return result;
  *total = ledger::shown_alone({0, *total}, *process.settings()).capacity;
  return result;
};

// NVML's total includes what the driver reserves, and CUDA's does not.
constexpr auto get_nvml_memory = [](auto& real, nvmlDevice_t device, auto* info) {
  nvmlReturn_t result = real(device, info);
  if (result != NVML_SUCCESS) return result;
  const auto view = nvml_view(driver::NvmlGpu(device), info->total, [&] {
    result = real(device, info);
    return result == NVML_SUCCESS ? std::optional<Size>(info->free) : std::nullopt;
  });
  if (!view) return result;
  info->total = view->capacity;
  info->used = view->used;
  info->free = view->free();
  if constexpr (requires { info->reserved; }) info->reserved = 0;
  return result;
};

}  // namespace cugate::process::handlers
