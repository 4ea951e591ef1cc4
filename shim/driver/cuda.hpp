// The real driver, as cugate itself calls it.
#pragma once

#include <atomic>
#include <string>

#include "shim/driver/graph_calls.hpp"
#include "shim/driver/memory_calls.hpp"

namespace cugate::driver {

struct Cuda : GraphCalls, MemoryCalls {
  CUGATE_CALL(cuGetErrorName);
  CUGATE_CALL(cuDriverGetVersion);
  CUGATE_CALL(cuDeviceGetCount);
  CUGATE_CALL(cuDeviceGetName);
  CUGATE_CALL(cuDeviceGetUuid_v2);
  CUGATE_CALL(cuDeviceTotalMem_v2);
  CUGATE_CALL(cuDevicePrimaryCtxGetState);
  CUGATE_CALL(cuDevicePrimaryCtxRetain);
  CUGATE_CALL(cuDevicePrimaryCtxRelease_v2);
  CUGATE_CALL(cuCtxFromGreenCtx);
  CUGATE_CALL(cuCtxGetCurrent);
  CUGATE_CALL(cuCtxGetDevice);
  CUGATE_CALL(cuCtxPushCurrent_v2);
  CUGATE_CALL(cuCtxPopCurrent_v2);
  CUGATE_CALL(cuCtxGetStreamPriorityRange);
  CUGATE_CALL(cuThreadExchangeStreamCaptureMode);
  CUGATE_CALL(cuStreamCreateWithPriority);
  CUGATE_CALL(cuStreamGetCtx);
  CUGATE_CALL(cuStreamGetGreenCtx);
  CUGATE_CALL(cuStreamIsCapturing);
  CUGATE_CALL(cuStreamWaitEvent);
  CUGATE_CALL(cuStreamWaitValue32_v2);
  CUGATE_CALL(cuStreamBatchMemOp_v2);
  CUGATE_CALL(cuEventCreate);
  CUGATE_CALL(cuEventDestroy_v2);
  CUGATE_CALL(cuEventRecord);
  CUGATE_CALL(cuEventQuery);
  CUGATE_CALL(cuEventElapsedTime);
  CUGATE_CALL(cuMemAllocHost_v2);
  CUGATE_CALL(cuMemHostRegister_v2);
  CUGATE_CALL(cuMemHostGetDevicePointer_v2);
  CUGATE_CALL(cuModuleLoadData);
  CUGATE_CALL(cuModuleGetFunction);
  CUGATE_CALL(cuFuncLoad);
  CUGATE_CALL(cuFuncGetName);
  CUGATE_CALL(cuKernelGetName);
  CUGATE_CALL(cuLaunchKernelEx);
};

namespace detail {
inline std::atomic<const Cuda*> calls{nullptr};
const Cuda& look_up_calls();
}  // namespace detail

// The first call looks up every function, and so takes the loader's lock: make it under no other.
inline const Cuda& cuda() {
  const Cuda* known = detail::calls.load();
  return known != nullptr ? *known : detail::look_up_calls();
}

// "CUDA_ERROR_OUT_OF_MEMORY".
std::string error_name(CUresult result);

// Throws std::runtime_error, naming `call` and the error, unless `result` is success.
void check(CUresult result, const char* call);

struct Device {
  CUdevice ordinal = 0;  // in this process alone
  std::string uuid;      // as NVML writes it; a MIG instance has its own
  std::string name;
  std::uint64_t capacity = 0;  // bytes
};

// Throws std::runtime_error.
Device describe_device(CUdevice ordinal);

}  // namespace cugate::driver
