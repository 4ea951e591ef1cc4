// The driver calls that memory management needs.
#pragma once

#include "shim/driver/library.hpp"

namespace cugate::driver {

struct MemoryCalls {
  CUGATE_CALL(cuMemGetInfo_v2);
  CUGATE_CALL(cuCtxSetCurrent);
  CUGATE_CALL(cuDeviceGetAttribute);
  CUGATE_CALL(cuDeviceGetMemPool);
  CUGATE_CALL(cuMemPoolGetAttribute);
  CUGATE_CALL(cuMemPoolTrimTo);
  CUGATE_CALL(cuMemFree_v2);
  CUGATE_CALL(cuMemFreeAsync);
  CUGATE_CALL(cuCtxGetLimit);
  CUGATE_CALL(cuDeviceGetGraphMemAttribute);
  CUGATE_CALL(cuDeviceGraphMemTrim);
  CUGATE_CALL(cuStreamQuery);
  CUGATE_CALL(cuGraphUpload);
  CUGATE_CALL(cuStreamSynchronize);
  CUGATE_CALL(cuCtxSynchronize);
  CUGATE_CALL(cuEventSynchronize);
  CUGATE_CALL(cuStreamGetId);
  CUGATE_CALL(cuMemcpyAsync);
  CUGATE_CALL(cuDeviceGetDefaultMemPool);
  CUGATE_CALL(cuMemAddressReserve);
  CUGATE_CALL(cuMemAddressFree);
  CUGATE_CALL(cuMemCreate);
  CUGATE_CALL(cuMemRelease);
  CUGATE_CALL(cuMemMap);
  CUGATE_CALL(cuMemUnmap);
  CUGATE_CALL(cuMemSetAccess);
  CUGATE_CALL(cuMemGetAllocationGranularity);
  CUGATE_CALL(cuCtxDisablePeerAccess);
};

}  // namespace cugate::driver
