// Thread state that cugate borrows from the driver and puts back.
#pragma once

#include "shim/driver/cuda.hpp"

namespace cugate::driver {

// Null if the thread has none.
inline CUcontext current_context() {
  CUcontext context = nullptr;
  cuda().cuCtxGetCurrent(&context);
  return context;
}

class CurrentContext {
 public:
  explicit CurrentContext(CUcontext context) : pushed_(cuda().cuCtxPushCurrent_v2(context) == CUDA_SUCCESS) {}
  CurrentContext(const CurrentContext&) = delete;
  ~CurrentContext() {
    CUcontext popped = nullptr;
    if (pushed_) cuda().cuCtxPopCurrent_v2(&popped);
  }
  explicit operator bool() const { return pushed_; }

 private:
  bool pushed_;
};

// Null if the driver makes none in that context.
inline CUevent create_event(CUcontext context, unsigned flags = CU_EVENT_DISABLE_TIMING) {
  const CurrentContext current(context);
  CUevent event = nullptr;
  return cuda().cuEventCreate(&event, flags) == CUDA_SUCCESS ? event : nullptr;
}

// Without this, a query or an allocation on any thread would invalidate a capture that the program has open.
class RelaxedCapture {
 public:
  RelaxedCapture() { cuda().cuThreadExchangeStreamCaptureMode(&mode_); }
  RelaxedCapture(const RelaxedCapture&) = delete;
  ~RelaxedCapture() { cuda().cuThreadExchangeStreamCaptureMode(&mode_); }

 private:
  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

}  // namespace cugate::driver
