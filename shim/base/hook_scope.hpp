// Whether this thread is inside one of cugate's hooks.
//
// A signal handler may interrupt a hook and call exit(). The exit handlers then run on a thread that can hold any of
// cugate's locks, or malloc's, and will never release them. So code that finds a scope open must take none.
#pragma once

#include <atomic>

namespace cugate::base {

class HookScope {
 public:
  // Only this thread and its signal handlers use the flag, so the fences need only bind the compiler.
  HookScope() noexcept : nested_(is_open()) {
    open_.store(true, std::memory_order_relaxed);
    std::atomic_signal_fence(std::memory_order_seq_cst);
  }
  HookScope(const HookScope&) = delete;
  ~HookScope() {
    std::atomic_signal_fence(std::memory_order_seq_cst);
    open_.store(nested_, std::memory_order_relaxed);
  }

  // Whether another scope was open on this thread when this one began.
  bool nested() const noexcept { return nested_; }
  static bool is_open() noexcept { return open_.load(std::memory_order_relaxed); }

 private:
  [[gnu::tls_model("initial-exec")]] static inline constinit thread_local std::atomic<bool> open_{false};
  bool nested_;
};

}  // namespace cugate::base
