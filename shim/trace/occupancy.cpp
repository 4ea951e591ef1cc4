#include "shim/trace/occupancy.hpp"

#include "shim/driver/cuda.hpp"

namespace cugate::trace {
namespace {

// Where several limits meet, lifting a later one here would gain nothing.
const char* limit_name(unsigned factors) {
  if ((factors & OCC_LIMIT_WARPS) != 0) return "warps";
  if ((factors & OCC_LIMIT_BLOCKS) != 0) return "blocks";
  return (factors & OCC_LIMIT_REGISTERS) != 0 ? "registers" : "shared";
}

}  // namespace

cudaOccDeviceProp properties_of(CUdevice device) {
  const auto get = [&](CUdevice_attribute attribute) {
    int value = 0;
    driver::cuda().cuDeviceGetAttribute(&value, attribute, device);
    return value;
  };
  cudaOccDeviceProp properties;
  properties.computeMajor = get(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
  properties.computeMinor = get(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  properties.maxThreadsPerBlock = get(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
  properties.maxThreadsPerMultiprocessor = get(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR);
  properties.regsPerBlock = get(CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK);
  properties.regsPerMultiprocessor = get(CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR);
  properties.warpSize = get(CU_DEVICE_ATTRIBUTE_WARP_SIZE);
  properties.sharedMemPerBlock = get(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK);
  properties.sharedMemPerMultiprocessor = get(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR);
  properties.numSms = get(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  properties.sharedMemPerBlockOptin = get(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
  properties.reservedSharedMemPerBlock = get(CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK);
  return properties;
}

std::optional<Occupancy> occupancy(const cudaOccDeviceProp& device, const Shape& shape) {
  cudaOccFuncAttributes function;
  function.maxThreadsPerBlock = device.maxThreadsPerBlock;
  function.numRegs = static_cast<int>(shape.registers);
  function.sharedSizeBytes = shape.static_shared;
  // The kernel ran, so it was allowed the shared memory that it asked for.
  function.shmemLimitConfig = FUNC_SHMEM_LIMIT_OPTIN;
  function.maxDynamicSharedSizeBytes = shape.dynamic_shared;
  cudaOccDeviceState state;
  state.carveoutConfig = shape.carveout;
  cudaOccResult result{};
  const int threads = static_cast<int>(shape.threads());
  if (cudaOccMaxActiveBlocksPerMultiprocessor(&result, &device, &function, &state, threads, shape.dynamic_shared) !=
      CUDA_OCC_SUCCESS) {
    return std::nullopt;
  }
  const int blocks = result.activeBlocksPerMultiprocessor;
  const int warps = (threads + device.warpSize - 1) / device.warpSize;
  const double fraction = static_cast<double>(blocks * warps * device.warpSize) / device.maxThreadsPerMultiprocessor;
  return Occupancy{blocks, fraction, limit_name(result.limitingFactors)};
}

}  // namespace cugate::trace
