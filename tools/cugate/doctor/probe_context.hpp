// A context that runs the slice probe's kernel. Each process of the slice test has one, on its only thread. Every call
// throws std::runtime_error.
#pragma once

#include <chrono>

#include "shim/driver/slice_probe.hpp"

namespace cugate::doctor {

// cuInit.
void start_cuda();

class ProbeContext {
 public:
  // Makes the context current, and runs the kernel once, so that no later launch has anything to set up.
  explicit ProbeContext(CUdevice device);

  void launch(std::chrono::nanoseconds length) const;
  // Waits for the kernel to end.
  driver::ProbeResult finish() const;

 private:
  struct Primary {
    explicit Primary(CUdevice ordinal);
    Primary(const Primary&) = delete;
    ~Primary();
    CUdevice device;
  };

  Primary primary_;  // what follows goes with it
  driver::SliceProbe probe_;
  CUdeviceptr result_ = 0;
};

}  // namespace cugate::doctor
