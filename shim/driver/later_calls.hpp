// What drivers have gained since the oldest cuda.h that cugate builds with. The library runs on drivers newer than its
// headers, so it hooks the same calls whichever it was built with. Where cuda.h has one, a difference does not compile.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "shim/driver/declarations.hpp"

#if CUDA_VERSION < 12080
enum CUtensorMapIm2ColWideMode : unsigned {};
#endif
#if CUDA_VERSION < 13030
enum CUgraphRecaptureStatus : unsigned {};
#endif

// NOLINTBEGIN(readability-redundant-declaration, readability-inconsistent-declaration-parameter-name)
extern "C" {

// CUDA 12.5
CUresult cuCtxCreate_v4(CUcontext*, struct CUctxCreateParams_st*, unsigned, CUdevice);
CUresult cuGreenCtxStreamCreate(CUstream*, CUgreenCtx, unsigned, int);

// CUDA 12.8
CUresult cuMemBatchDecompressAsync(struct CUmemDecompressParams_st*, size_t, unsigned, size_t*, CUstream);
CUresult cuMemcpyBatchAsync(CUdeviceptr*, CUdeviceptr*, size_t*, size_t, struct CUmemcpyAttributes_st*, size_t*, size_t,
                            size_t*, CUstream);
CUresult cuMemcpy3DBatchAsync(size_t, struct CUDA_MEMCPY3D_BATCH_OP_st*, size_t*, unsigned long long, CUstream);
CUresult cuTensorMapEncodeIm2colWide(CUtensorMap*, CUtensorMapDataType, cuuint32_t, void*, const cuuint64_t*,
                                     const cuuint64_t*, int, int, cuuint32_t, cuuint32_t, const cuuint32_t*,
                                     CUtensorMapInterleave, CUtensorMapIm2ColWideMode, CUtensorMapSwizzle,
                                     CUtensorMapL2promotion, CUtensorMapFloatOOBfill);
decltype(cuMemBatchDecompressAsync) cuMemBatchDecompressAsync_ptsz;
decltype(cuMemcpyBatchAsync) cuMemcpyBatchAsync_ptsz;
decltype(cuMemcpy3DBatchAsync) cuMemcpy3DBatchAsync_ptsz;

// CUDA 13.0
CUresult cuMemGetMemPool(CUmemoryPool*, CUmemLocation*, CUmemAllocationType);
CUresult cuMemGetDefaultMemPool(CUmemoryPool*, CUmemLocation*, CUmemAllocationType);
CUresult cuMemcpyBatchAsync_v2(CUdeviceptr*, CUdeviceptr*, size_t*, size_t, CUmemcpyAttributes_st*, size_t*, size_t,
                               CUstream);
CUresult cuMemcpy3DBatchAsync_v2(size_t, CUDA_MEMCPY3D_BATCH_OP_st*, unsigned long long, CUstream);
decltype(cuMemcpyBatchAsync_v2) cuMemcpyBatchAsync_v2_ptsz;
decltype(cuMemcpy3DBatchAsync_v2) cuMemcpy3DBatchAsync_v2_ptsz;

// CUDA 13.1
CUresult cuStreamBeginCaptureToCig(CUstream, struct CUstreamCigCaptureParams_st*);
CUresult cuStreamEndCaptureToCig(CUstream);
CUresult cuMulticastBindMem_v2(CUmemGenericAllocationHandle, CUdevice, size_t, CUmemGenericAllocationHandle, size_t,
                               size_t, unsigned long long);
CUresult cuMulticastBindAddr_v2(CUmemGenericAllocationHandle, CUdevice, size_t, CUdeviceptr, size_t,
                                unsigned long long);
decltype(cuStreamBeginCaptureToCig) cuStreamBeginCaptureToCig_ptsz;
decltype(cuStreamEndCaptureToCig) cuStreamEndCaptureToCig_ptsz;

// CUDA 13.2
CUresult cuMemcpyWithAttributesAsync(CUdeviceptr, CUdeviceptr, size_t, CUmemcpyAttributes_st*, CUstream);
CUresult cuMemcpy3DWithAttributesAsync(CUDA_MEMCPY3D_BATCH_OP_st*, unsigned long long, CUstream);
decltype(cuMemcpyWithAttributesAsync) cuMemcpyWithAttributesAsync_ptsz;
decltype(cuMemcpy3DWithAttributesAsync) cuMemcpy3DWithAttributesAsync_ptsz;

// CUDA 13.3
CUresult cuStreamBeginRecaptureToGraph(CUstream, CUstreamCaptureMode, CUgraph,
                                       CUresult (*)(void*, CUgraphNode, const CUgraphNodeParams*,
                                                    const CUgraphNodeParams*, CUgraphRecaptureStatus),
                                       void*);
CUresult cuLogicalEndpointBindMem(cuuint32_t, CUdevice, cuuint64_t, CUmemGenericAllocationHandle, cuuint64_t,
                                  cuuint64_t, unsigned long long);
CUresult cuLogicalEndpointBindAddr(cuuint32_t, CUdevice, cuuint64_t, void*, cuuint64_t, unsigned long long);
decltype(cuStreamBeginRecaptureToGraph) cuStreamBeginRecaptureToGraph_ptsz;

// CUDA 13.4
decltype(cuGraphAddNode_v2) cuGraphAddNode_v3;
decltype(cuGraphNodeSetParams) cuGraphNodeSetParams_v2;
CUresult cuMemGetLocationInfo(CUdeviceptr, size_t, size_t, size_t, CUmemLocation*);

// CUDA 13.5
CUresult cuFabricCpyBatchAsync(size_t, struct CUDA_FABRIC_COPY_BATCH_OP_st*, unsigned long long, CUstream);
decltype(cuFabricCpyBatchAsync) cuFabricCpyBatchAsync_ptsz;
}
// NOLINTEND(readability-redundant-declaration, readability-inconsistent-declaration-parameter-name)

namespace cugate::driver {

// The last release whose calls have all been considered for the table of hooks.
inline constexpr int newest_known_version = 13050;

// CUmemPoolProps::usage, whose bytes older headers call reserved.
inline std::uint16_t usage_of(const CUmemPoolProps& properties) {
  constexpr std::size_t offset = offsetof(CUmemPoolProps, maxSize) + sizeof properties.maxSize;
#if CUDA_VERSION >= 12080
  static_assert(offset == offsetof(CUmemPoolProps, usage));
#endif
  std::uint16_t usage = 0;
  std::memcpy(&usage, reinterpret_cast<const char*>(&properties) + offset, sizeof usage);
  return usage;
}

}  // namespace cugate::driver
