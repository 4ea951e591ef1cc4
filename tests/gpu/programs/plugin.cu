// A plug-in on the CUDA runtime, for a host that loads it with RTLD_DEEPBIND. Each function returns a cudaError_t.
#include <cuda_runtime.h>

#include <cstddef>

namespace {

constexpr std::size_t words = 16 << 20;
unsigned* block = nullptr;

__global__ void add_one(unsigned* data) { data[blockIdx.x * blockDim.x + threadIdx.x] += 1; }

}  // namespace

extern "C" int try_to_take(std::size_t bytes) {
  void* taken = nullptr;
  const cudaError_t result = cudaMalloc(&taken, bytes);
  if (result == cudaSuccess) cudaFree(taken);
  cudaGetLastError();
  return result;
}

extern "C" int make_block() {
  const cudaError_t result = cudaMalloc(&block, words * sizeof *block);
  return result != cudaSuccess ? result : cudaMemset(block, 0, words * sizeof *block);
}

extern "C" int count(unsigned* last_word) {
  add_one<<<words / 256, 256>>>(block);
  const cudaError_t result = cudaGetLastError();
  if (result != cudaSuccess) return result;
  return cudaMemcpy(last_word, block + words - 1, sizeof *block, cudaMemcpyDeviceToHost);
}
