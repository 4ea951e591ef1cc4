// Counts the threads that are in some state. Any thread may use it.
#pragma once

#include <atomic>

namespace cugate::ledger {

// Adds one to a counter for as long as it lives.
class Counted {
 public:
  explicit Counted(std::atomic<int>& counter) : counter_(counter) { ++counter_; }
  Counted(const Counted&) = delete;
  ~Counted() { --counter_; }

 private:
  std::atomic<int>& counter_;
};

}  // namespace cugate::ledger
