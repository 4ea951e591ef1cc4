#include "shim/gate/pacing/backlog.hpp"

#include "shim/base/wait.hpp"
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
  const auto has_passed = [&] { return earlier == nullptr || cuda().cuEventQuery(earlier) != CUDA_ERROR_NOT_READY; };
  if (!base::wait_until(base::now() + patience, has_passed, {20us, 1ms})) stuck_ = earlier;
}

}  // namespace cugate::gate
