// Takes a stack of 32 KiB for each thread, by the way that its argument names, and prints what came of it as JSON.
#include <cuda_runtime.h>

#include <chrono>
#include <cstdio>
#include <cstring>
#include <thread>

__global__ void deep(int* out, int step) {
  constexpr int count = 8192;
  volatile int words[count];
  for (int i = 0; i < count; ++i) words[i * step % count] = i;
  *out = words[step];
}

int main(int, char** arguments) {
  int* out = nullptr;
  if (cudaMalloc(&out, sizeof *out) != cudaSuccess) return 1;
  cudaError_t result = cudaSuccess;
  if (std::strcmp(arguments[1], "launch") == 0) {
    deep<<<1, 1>>>(out, 3);
    result = cudaDeviceSynchronize();
  } else {
    result = cudaDeviceSetLimit(cudaLimitStackSize, std::strcmp(arguments[1], "large") == 0 ? 32 << 10 : 2 << 10);
  }
  std::this_thread::sleep_for(std::chrono::milliseconds(1500));  // cugate looks four times a second
  cudaGetLastError();
  size_t stack = 0, free = 0, total = 0;
  void* more = nullptr;
  cudaDeviceGetLimit(&stack, cudaLimitStackSize);
  cudaMemGetInfo(&free, &total);
  std::printf("{\"result\": %d, \"stack\": %zu, \"free\": %zu, \"more\": %d}\n", result, stack, free,
              cudaMalloc(&more, 8 << 20));
}
