#include "tools/cugate/doctor/probe_context.hpp"

#include <stdexcept>

#include "shim/driver/channel_groups.hpp"
#include "shim/driver/cuda.hpp"

// The driver's own function, whatever is preloaded.
#define DRIVER(name) driver::Call<decltype(name)>(#name)

namespace cugate::doctor {

void start_cuda() { driver::check(DRIVER(cuInit)(0), "cuInit"); }

ProbeContext::Primary::Primary(CUdevice ordinal) : device(ordinal) {
  const driver::ChannelGroups::Creating creating(device);
  CUcontext context = nullptr;
  driver::check(DRIVER(cuDevicePrimaryCtxRetain)(&context, device), "cuDevicePrimaryCtxRetain");
  driver::check(DRIVER(cuCtxSetCurrent)(context), "cuCtxSetCurrent");
}

ProbeContext::Primary::~Primary() { DRIVER(cuDevicePrimaryCtxRelease_v2)(device); }

ProbeContext::ProbeContext(CUdevice device) : primary_(device) {
  driver::check(DRIVER(cuMemAlloc_v2)(&result_, sizeof(driver::ProbeResult)), "cuMemAlloc");
  launch({});
  finish();
}

void ProbeContext::launch(std::chrono::nanoseconds length) const {
  if (!probe_.launch(result_, length)) throw std::runtime_error("the driver did not launch the kernel");
}

driver::ProbeResult ProbeContext::finish() const {
  driver::ProbeResult result{};
  driver::check(DRIVER(cuCtxSynchronize)(), "cuCtxSynchronize");
  driver::check(DRIVER(cuMemcpyDtoH_v2)(&result, result_, sizeof result), "cuMemcpyDtoH");
  return result;
}

}  // namespace cugate::doctor
