// The `spill` evictor as the rest of memory management sees it. Thread-safe.
#pragma once

#include "shim/evict/evictors.hpp"

namespace cugate::evict {

class Spiller {
 public:
  virtual bool has_work() const = 0;
  // Since the last call that touched device memory. Unlike the gate, this sees copies and fills.
  virtual Duration idle_for() = 0;
  // Before spilling for a neighbour: waits while the process has a residency against it.
  virtual void await_residency(Time deadline) = 0;
  virtual bool spill(const Eviction& eviction) = 0;
  // Gives back what it has cached of the program's freed memory.
  virtual void trim() = 0;

 protected:
  ~Spiller() = default;
};

}  // namespace cugate::evict
