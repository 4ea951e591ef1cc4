// Lets Ctrl-C end a wait for memory in a Python program. It belongs to the one thread that waits.
//
// SIGINT ends most programs by itself. Python's handler only sets a flag, on which the main thread acts once the CUDA
// call has returned, so the wait must look at that flag. Only the main thread can. But PyTorch's backward pass
// allocates on another, for which the main thread waits. So while another thread waits under `queue`, a handler of
// cugate's notes the signal and passes it on. Either way Python still gets it.
#pragma once

#include <mutex>

#include "shim/ledger/units.hpp"

namespace cugate::admission {

class CtrlC {
 public:
  explicit CtrlC(bool on_any_thread = false) : on_any_thread_(on_any_thread) {}
  CtrlC(const CtrlC&) = delete;
  ~CtrlC();

  // Never in the first half second, so that a program whose own handler goes on running loses no quick rescue.
  bool pressed();
  // Sleeps for a small part of the time since `quiet_since`: a short wait ends promptly, and a long one costs little.
  void sleep(Time quiet_since);

 private:
  const bool on_any_thread_;
  const Time began_ = base::now();
  bool pressed_ = false, chained_ = false;
};

// For a mutex whose holder may be waiting for memory. The result does not own it after Ctrl-C.
std::unique_lock<std::mutex> lock_unless_interrupted(std::mutex& mutex);

}  // namespace cugate::admission
