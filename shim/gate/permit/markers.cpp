#include "shim/gate/permit/markers.hpp"

#include <new>

#include "shim/driver/guards.hpp"

namespace cugate::gate {

using driver::cuda;

bool Markers::before(CUstream stream, CUcontext context) noexcept {
  if (!ring_) ring_.reset(new (std::nothrow) std::array<CUevent, size>());
  const std::uint64_t next = recorded(), retired = retired_.load(std::memory_order_acquire);
  if (!ring_ || next + 2 - retired > size) return false;
  for (const std::uint64_t index : {next, next + 1}) {
    if (index < filled_) continue;
    at(index) = reused_ < retired ? at(reused_++) : driver::create_event(context);
    if (at(index) == nullptr) return false;
    ++filled_;
  }
  if (cuda().cuEventRecord(at(next), stream) != CUDA_SUCCESS) return false;
  recorded_.store(next + 1, std::memory_order_release);
  return true;
}

void Markers::after(CUstream stream) noexcept {
  const std::uint64_t next = recorded();
  cuda().cuEventRecord(at(next), stream);
  recorded_.store(next + 1, std::memory_order_release);
}

Progress Markers::look() noexcept {
  const auto is_pending = [&](std::uint64_t index) { return cuda().cuEventQuery(at(index)) == CUDA_ERROR_NOT_READY; };
  const std::uint64_t end = recorded();
  // The first pending one is in [low, high]. It is usually none, or near the start.
  std::uint64_t low = retired_.load(std::memory_order_relaxed), high = end;
  if (low == end || !is_pending(--high)) low = high = end;
  for (std::uint64_t step = 1; low < high; step *= 2) {
    const std::uint64_t middle = low + std::min(step - 1, (high - low) / 2);
    if (is_pending(middle)) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  retired_.store(low, std::memory_order_release);
  return low == end ? Progress::finished : low % 2 == 0 ? Progress::blocked : Progress::running;
}

void Markers::forget() noexcept { retired_ = reused_ = filled_ = recorded(); }

}  // namespace cugate::gate
