#include "shim/gate/pacing/backlog.hpp"

#include <algorithm>

#include "shim/base/futex.hpp"
#include "shim/driver/guards.hpp"

namespace cugate::gate {

using namespace std::chrono_literals;
using driver::cuda;

void Backlog::bound(CUstream stream, CUcontext context, GpuTime kernel, GpuTime stretch, Duration patience) noexcept {
  const bool due = stretch_.ends_before(kernel, stretch);
  stretch_.add(kernel, due);
  if (!due) return;
  const driver::CurrentContext current(context);
  const driver::RelaxedCapture relaxed;
  if (stuck_ != nullptr && cuda().cuEventQuery(stuck_) == CUDA_ERROR_NOT_READY) return;
  stuck_ = nullptr;

  CUevent& marker = markers_[marked_ % markers_.size()];
  if (marker == nullptr && cuda().cuEventCreate(&marker, CU_EVENT_DISABLE_TIMING) != CUDA_SUCCESS) return;
  cuda().cuEventRecord(marker, stream);
  CUevent earlier = markers_[++marked_ % markers_.size()];
  const Time start = base::now();
  while (earlier != nullptr && stuck_ == nullptr && cuda().cuEventQuery(earlier) == CUDA_ERROR_NOT_READY) {
    const Duration waited = base::now() - start;
    if (waited >= patience) stuck_ = earlier;
    base::sleep(std::clamp<Duration>(waited / 8, 20us, 1ms));
  }
}

}  // namespace cugate::gate
