// The slot's pause words as the GPU sees them, and the stream operations that make a pause point of them.
#pragma once

#include <mutex>
#include <span>
#include <vector>

#include "shim/board/member.hpp"
#include "shim/driver/declarations.hpp"
#include "shim/gate/pacing/spacing.hpp"
#include "shim/log/log.hpp"

namespace cugate::gate {

// The operations of one pause point. `words` is the device address of a board::PauseWords.
class PointOperations {
 public:
  // Streams that may stand at once should differ in `channel`.
  PointOperations(Point point, CUdeviceptr words, std::size_t channel);
  // Not a point: says that a node of a graph has begun to wait, or has ended.
  static PointOperations waiting(bool begins, CUdeviceptr words, std::size_t channel);

  std::span<CUstreamBatchMemOpParams> list() { return {operations_.data(), count_}; }

 private:
  PointOperations() = default;

  std::array<CUstreamBatchMemOpParams, 3> operations_{};
  std::size_t count_ = 1;
};

// Thread-safe.
class PauseWords {
 public:
  explicit PauseWords(log::Log& log) : log_(log) {}

  // Registers the words with the context on first use. 0 where the driver refuses pause points.
  CUdeviceptr address(const board::OwnSlot& own_slot, CUcontext context);
  // The driver refused a pause point in a stream: use none in this context again.
  void refuse(CUcontext context, CUresult result);
  // Lets go of the files of boards that were replaced. Work that was queued there finds its pause points open. Never
  // waits.
  void leave_other_boards(const board::OwnSlot& current) noexcept;
  // The context, and with it the registration, is gone. `primary`: it was this GPU's primary context.
  void forget(CUcontext context, bool primary);

 private:
  // Each has a mapping of its own: a registration dies with the context that made it, whoever else relies on it.
  struct Registration {
    const board::OwnSlot* own_slot;  // null once its board has been left
    CUcontext owner;  // null for all green contexts, whose registrations live as long as their primary context
    void* page;
    CUdeviceptr address;
  };

  void report(const std::string& cause);

  log::Log& log_;
  std::mutex mutex_;
  std::vector<Registration> registrations_;
  bool reported_ = false;
};

}  // namespace cugate::gate
