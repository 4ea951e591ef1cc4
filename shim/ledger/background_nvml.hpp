// NVML calls that the program has not asked for. Its fork() and exit() wait for them, for a second at most: a child
// would inherit NVML's locks, and exit runs NVML's destructors. Thread-safe.
#pragma once

namespace cugate::ledger {

class BackgroundNvmlCall {
 public:
  BackgroundNvmlCall();
  BackgroundNvmlCall(const BackgroundNvmlCall&) = delete;
  ~BackgroundNvmlCall();

  // False while the program forks or exits.
  explicit operator bool() const { return allowed_; }

  // At exit.
  static void close();

 private:
  bool allowed_;
};

}  // namespace cugate::ledger
