// Work whose result changes if any kernel is lost, repeated, reordered or given another parameter.
#pragma once

#include <cstdio>
#include <vector>

#include "tools/rig/check.cuh"

constexpr unsigned blocks = 16, threads = 128, words = blocks * threads;
constexpr size_t bytes = words * sizeof(unsigned);

// Takes about 100 us, so that a neighbour finds it at work.
__global__ void mix(unsigned* data, unsigned salt) {
#if __CUDA_ARCH__ >= 900
  // Both do nothing unless a programmatic dependency was asked for.
  cudaTriggerProgrammaticLaunchCompletion();
  cudaGridDependencySynchronize();
#endif
  const unsigned index = blockIdx.x * blockDim.x + threadIdx.x;
  unsigned value = data[index] + index;
  for (int round = 0; round < 10000; ++round) value = (value ^ (value >> 15)) * 2654435761U + salt;
  data[index] = value;
}

inline void launch(cudaStream_t stream, unsigned* data, unsigned salt) {
  mix<<<blocks, threads, 0, stream>>>(data, salt);
  CHECK(cudaGetLastError());
}

// May start before the kernel ahead of it has ended, on the GPUs that can.
template <class... Args>
void launch_early(void (*kernel)(Args...), dim3 grid, dim3 block, cudaStream_t stream, Args... args) {
  int major = 0;
  CHECK(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, 0));
  cudaLaunchAttribute attribute{};
  attribute.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  attribute.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config{grid, block, 0, stream, &attribute, major >= 9 ? 1U : 0U};
  CHECK(cudaLaunchKernelEx(&config, kernel, args...));
}

inline void launch_overlapping(cudaStream_t stream, unsigned* data, unsigned salt) {
  launch_early(mix, blocks, threads, stream, data, salt);
}

inline cudaStream_t new_stream() {
  cudaStream_t stream = nullptr;
  CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return stream;
}

inline unsigned* new_data() {
  unsigned* data = nullptr;
  CHECK(cudaMalloc(&data, bytes));
  CHECK(cudaMemset(data, 0, bytes));
  CHECK(cudaDeviceSynchronize());
  return data;
}

// Makes `follower` wait for what `leader` has been given so far.
inline void follow(cudaStream_t follower, cudaStream_t leader) {
  cudaEvent_t event = nullptr;
  CHECK(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
  CHECK(cudaEventRecord(event, leader));
  CHECK(cudaStreamWaitEvent(follower, event));
  CHECK(cudaEventDestroy(event));
}

inline std::string digest(const unsigned* data) {
  std::vector<unsigned> copy(words);
  CHECK(cudaDeviceSynchronize());
  CHECK(cudaMemcpy(copy.data(), data, bytes, cudaMemcpyDeviceToHost));
  unsigned long long hash = 0;
  for (const unsigned word : copy) hash = hash * 1099511628211ULL + word;
  return std::to_string(hash);
}

// Runs one scenario on fresh data and prints its result. One that fails does not hide those after it.
inline int scenario(const char* name, std::string (*body)(unsigned* data)) {
  try {
    unsigned* data = new_data();
    const std::string seen = body(data);
    std::printf("{\"%s\": \"%s %s\"}\n", name, digest(data).c_str(), seen.c_str());
    std::fflush(stdout);
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s: %s\n", name, error.what());
    cudaGetLastError();
    return 1;
  }
}

#define SCENARIO(body) scenario(#body, body)
