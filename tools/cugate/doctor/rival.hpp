// The second process of the slice test: a child with a ProbeContext of its own. It does nothing between two requests,
// and never outlives its parent. One thread. Every call waits for the child's answer, with a time limit, and throws
// std::runtime_error.
#pragma once

#include <sys/types.h>

#include <chrono>

#include "shim/base/file.hpp"
#include "tools/cugate/doctor/probe_context.hpp"

namespace cugate::doctor {

class Rival {
 public:
  // Forks, so CUDA must not have started.
  Rival();
  Rival(const Rival&) = delete;
  ~Rival();

  // Replaces its context by one on this device.
  void open(CUdevice device) { ask({.action = Action::open, .device = device}); }
  // These two are ProbeContext's, and follow an `open` that has succeeded.
  void launch(std::chrono::nanoseconds length) { ask({.action = Action::launch, .length = length}); }
  driver::ProbeResult finish() { return ask({.action = Action::finish}); }

 private:
  enum class Action { open, launch, finish };
  struct Request {
    Action action;
    CUdevice device = 0;
    std::chrono::nanoseconds length{};
  };

  [[noreturn]] static void serve(int socket) noexcept;
  driver::ProbeResult ask(const Request& request);

  pid_t child_ = 0;
  base::File socket_;
};

}  // namespace cugate::doctor
