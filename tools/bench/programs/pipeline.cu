// Two streams: long compute grids on one, and a chain of transfers with a small kernel in each on the other. Both need
// about the same time. Without priorities each small kernel waits for a whole grid, and the link idles meanwhile.
// `--priorities` writes them in. Prints the time of each pass.
#include <chrono>
#include <cstdio>
#include <cstring>

#include "tools/rig/check.cuh"

constexpr int grids = 20, waves = 100, compute_threads = 256, stages = 110, timed_passes = 3;
constexpr int stage_blocks = 32, stage_threads = 256;
constexpr size_t stage_bytes = 16 << 20;

// About 40 us a block.
__global__ void compute_grid() {
  const long long start = clock64();
  while (clock64() - start < 70000) __nanosleep(200);
}

__global__ void transfer_stage(unsigned* data) { ++data[blockIdx.x * blockDim.x + threadIdx.x]; }

int blocks_in_a_wave() {
  int processors = 0, each = 0;
  CHECK(cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount, 0));
  CHECK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&each, compute_grid, compute_threads, 0));
  return processors * each;
}

int main(int argc, char** argv) {
  const bool prioritised = argc > 1 && std::strcmp(argv[1], "--priorities") == 0;
  int least = 0, greatest = 0;
  cudaStream_t compute = nullptr, transfer = nullptr;
  unsigned *host = nullptr, *device = nullptr;
  CHECK(cudaDeviceGetStreamPriorityRange(&least, &greatest));
  CHECK(cudaStreamCreateWithFlags(&compute, cudaStreamNonBlocking));
  CHECK(cudaStreamCreateWithPriority(&transfer, cudaStreamNonBlocking, prioritised ? greatest : least));
  CHECK(cudaMallocHost(&host, stage_bytes));
  CHECK(cudaMalloc(&device, stage_bytes));
  const int blocks = waves * blocks_in_a_wave();

  for (int pass = 0; pass <= timed_passes; ++pass) {
    host[0] = 0;
    const auto start = std::chrono::steady_clock::now();
    for (int grid = 0; grid < grids; ++grid) compute_grid<<<blocks, compute_threads, 0, compute>>>();
    for (int stage = 0; stage < stages; ++stage) {
      CHECK(cudaMemcpyAsync(device, host, stage_bytes, cudaMemcpyHostToDevice, transfer));
      transfer_stage<<<stage_blocks, stage_threads, 0, transfer>>>(device);
      CHECK(cudaMemcpyAsync(host, device, stage_bytes, cudaMemcpyDeviceToHost, transfer));
    }
    CHECK(cudaGetLastError());
    CHECK(cudaDeviceSynchronize());
    const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
    if (host[0] != stages) throw std::runtime_error("a stage was lost");
    // The first pass loads the kernels.
    if (pass > 0) std::printf("{\"ms\": %.3f}\n", time.count());
  }
}
