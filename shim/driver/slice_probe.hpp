// A kernel that sees its own time slices. Reading a slice back proves nothing, since a card may accept it and ignore
// it.
//
// One thread reads the GPU's clock in a loop, and takes each jump for time in which it was switched out. It always has
// work, so beside a busy process it runs for exactly one slice at a time. Not thread-safe.
#pragma once

#include <chrono>
#include <cstdint>

#include "shim/driver/declarations.hpp"

namespace cugate::driver {

// What the kernel stores. Times are nanoseconds.
struct ProbeResult {
  std::uint64_t gaps, switched_out, longest_gap, longest_run;
};

class SliceProbe {
 public:
  // The slice to set before launching it.
  static constexpr std::chrono::microseconds slice{250};

  // Loads the kernel into the current context. Loading waits for the context's work, so do it while there is none. What
  // it makes goes with the context. Throws std::runtime_error.
  SliceProbe();

  // Starts the kernel, which ends after `length` by the wall clock. `result` is the device address of a ProbeResult.
  bool launch(CUdeviceptr result, std::chrono::nanoseconds length) const;
  bool is_running() const;

  // Whether its runs were far shorter than libcuda's 2 ms. False proves nothing unless a rival was busy throughout.
  static bool shows_short_slices(const ProbeResult& result, std::chrono::nanoseconds length);

 private:
  CUfunction function_ = nullptr;
  CUstream stream_ = nullptr;
};

}  // namespace cugate::driver
