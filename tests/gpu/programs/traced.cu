// Kernels of known shapes. Prints, for each, what a trace must say of it, by the runtime's own account.
#include <unistd.h>

#include <cstdio>

#include "tools/rig/check.cuh"

__device__ void spin_for(unsigned long long nanoseconds) {
  unsigned long long start = 0, now = 0;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
  do {
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  } while (now - start < nanoseconds);
}

template <int Threads>
__global__ void staged(float* values) {
  __shared__ float stage[Threads];
  stage[threadIdx.x] = values[threadIdx.x];
  __syncthreads();
  if (blockIdx.x == 0) values[threadIdx.x] = stage[Threads - 1 - threadIdx.x];
}

__global__ void two_blocks(float*) { spin_for(5'000'000); }
__global__ void ragged(float*) { spin_for(500'000); }
__global__ void hungry(float*) { spin_for(10'000); }
__global__ void in_graph(float* values) { values[threadIdx.x] += 1; }
__global__ void impossible(float* values) { values[0] = 1; }

using Kernel = void (*)(float*);

void expect(const char* name, Kernel kernel, int count, dim3 grid, dim3 block, int dynamic_shared) {
  cudaFuncAttributes attributes{};
  int resident = 0;
  CHECK(cudaFuncGetAttributes(&attributes, kernel));
  CHECK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&resident, kernel, block.x * block.y * block.z, dynamic_shared));
  std::printf(R"({"kernel": "%s", "count": %d, "grid": "%ux%ux%u", "block": "%ux%ux%u", )", name, count, grid.x, grid.y,
              grid.z, block.x, block.y, block.z);
  std::printf("\"registers\": %d, \"shared\": %zu, \"resident\": %d, \"pid\": %d}\n", attributes.numRegs,
              attributes.sharedSizeBytes + dynamic_shared, resident, getpid());
}

int main() {
  float* values = nullptr;
  cudaStream_t stream = nullptr;
  CHECK(cudaMalloc(&values, 4096));
  CHECK(cudaStreamCreate(&stream));
  const auto run = [&](const char* name, Kernel kernel, int count, dim3 grid, dim3 block, int dynamic_shared = 0) {
    for (int i = 0; i < count; ++i) kernel<<<grid, block, dynamic_shared, stream>>>(values);
    CHECK(cudaGetLastError());
    expect(name, kernel, count, grid, block, dynamic_shared);
  };
  run("staged<256>(float*)", staged<256>, 5000, 4096, 256);
  run("two_blocks(float*)", two_blocks, 40, 2, 128);
  run("ragged(float*)", ragged, 100, {256, 2}, {10, 4});
  CHECK(cudaFuncSetAttribute(hungry, cudaFuncAttributeMaxDynamicSharedMemorySize, 60 << 10));
  run("hungry(float*)", hungry, 7, 1024, 128, 60 << 10);

  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  for (int i = 0; i < 3; ++i) in_graph<<<1, 64, 0, stream>>>(values);
  usleep(1'200'000);  // long enough for the tracer to flush during the capture
  CHECK(cudaStreamEndCapture(stream, &graph));
  CHECK(cudaGraphInstantiate(&executable, graph, 0));
  for (int i = 0; i < 5; ++i) CHECK(cudaGraphLaunch(executable, stream));
  expect("in_graph(float*)", in_graph, 15, 1, 64, 0);
  CHECK(cudaDeviceSynchronize());

  for (int i = 0; i < 2; ++i) {
    impossible<<<3, 32, 1 << 20, stream>>>(values);
    if (cudaGetLastError() == cudaSuccess) return 1;
  }
}
