// An event before and an event after each of one stream's launches. The first of them that is unfinished tells whether
// a kernel can run now, or waits behind something else that the program has put in the stream.
//
// The stream's launching thread records, and one other thread at a time looks. They share a ring, and no lock.
#pragma once

#include <array>
#include <atomic>
#include <memory>

#include "shim/driver/declarations.hpp"
#include "shim/gate/policy/pause_reasons.hpp"

namespace cugate::gate {

class Markers {
 public:
  // False, and no after(), if there is no room or the driver makes no event.
  bool before(CUstream stream, CUcontext context) noexcept;
  void after(CUstream stream) noexcept;

  std::uint64_t recorded() const { return recorded_.load(std::memory_order_acquire); }
  bool any() const { return retired_.load(std::memory_order_relaxed) != recorded(); }
  // With the context current, in relaxed capture mode.
  Progress look() noexcept;
  // The context is gone, and the events with it.
  void forget() noexcept;

 private:
  // The driver queues about 1,000 launches on a stream, and some more have ended since the last look.
  static constexpr std::size_t size = 4096;

  CUevent& at(std::uint64_t index) const { return (*ring_)[index % size]; }

  // Even places come before a launch, and odd ones after it. Events move forward from retired places, so there are only
  // as many as have ever been in flight together.
  std::unique_ptr<std::array<CUevent, size>> ring_;
  std::uint64_t reused_ = 0, filled_ = 0;  // the places between these have an event of their own
  // Release and acquire: raising either count hands those places to the other thread.
  std::atomic<std::uint64_t> recorded_{0}, retired_{0};
};

}  // namespace cugate::gate
