// Error checking for the runtime-API programs of the benchmark and the GPU tests.
#pragma once

#include <cuda_runtime.h>

#include <stdexcept>
#include <string>

inline void check(cudaError_t result, int line) {
  if (result != cudaSuccess) {
    throw std::runtime_error(std::string(cudaGetErrorName(result)) + " at line " + std::to_string(line));
  }
}

#define CHECK(call) check((call), __LINE__)
