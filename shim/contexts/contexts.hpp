// The CUDA contexts that the program has, and the device of each. Any thread may call it.
//
// cugate's own threads use these contexts too, and the program may destroy one at any time. So such a thread holds a
// pin around its driver calls, and a call that destroys a context first waits until no pin is out.
#pragma once

#include <mutex>
#include <optional>
#include <vector>

#include "shim/base/call_barrier.hpp"
#include "shim/driver/declarations.hpp"

namespace cugate::contexts {

struct Context {
  CUcontext handle = nullptr;
  CUdevice device = 0;
  bool primary = false;
};

class Contexts {
 public:
  // Held by a background thread around its driver calls, so that no context is destroyed under them.
  using Pin = base::CallBarrier::Pass;

  void add(const Context& context);
  void remove(CUcontext handle);

  // Asks the driver about a context whose creation passed no hook. Nothing for a null or dead one.
  std::optional<Context> find(CUcontext handle);
  std::optional<Context> current();
  // For the default streams, the current context.
  std::optional<Context> of_stream(CUstream stream);
  // The primary one first.
  std::vector<Context> on_device(CUdevice device) const;
  // The first of those, or null.
  CUcontext first_on(CUdevice device) const;

  // Never waits: the pin is false while the program is destroying a context, which can wait for paused work.
  // Never call the program's code under a pin.
  Pin try_pin() { return pins_.try_enter(); }

  // Held around a call that makes or destroys a context. A primary context that is made anew keeps its handle, so only
  // the order of the calls tells whether it is the same. Recursive, since a profiler's callback may make one.
  std::unique_lock<std::recursive_mutex> changing() { return std::unique_lock(changes_); }

  // Whether a long job under a pin should end early.
  bool closing() const { return pins_.is_closed(); }

  // Held by the program's thread around a call that may destroy a context, until cugate has forgotten it.
  base::CallBarrier::Closure exclude_pins();
  // At exit, before the driver unloads: grants no pin again, and waits a moment for those that are out.
  void close();

 private:
  mutable std::mutex mutex_;  // for `known_`; no other lock is taken under it
  std::vector<Context> known_;
  std::recursive_mutex changes_;
  base::CallBarrier pins_;
};

// The default streams have one handle in every context.
inline bool is_default_stream(CUstream stream) {
  return stream == nullptr || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD;
}

}  // namespace cugate::contexts
