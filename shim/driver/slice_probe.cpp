#include "shim/driver/slice_probe.hpp"

#include <algorithm>
#include <array>

#include "shim/driver/cuda.hpp"

namespace cugate::driver {
namespace {

// A jump of over 30 us is a gap. Some cards' clocks move in steps of 1 us, and a switch takes 100 us or more.
constexpr const char* probe_source = R"(
.version 6.0
.target sm_50
.address_size 64
.visible .entry cugate_slice_probe(.param .u64 result_in, .param .u64 length_in) {
  .reg .pred %is_gap, %follows_gap, %goes_on;
  .reg .u64 %result, %end, %last, %now, %step, %gaps, %total, %longest_gap, %longest_run, %run_start, %run;
  ld.param.u64 %result, [result_in];
  ld.param.u64 %end, [length_in];
  mov.u64 %last, %globaltimer;
  add.u64 %end, %end, %last;
  mov.u64 %run_start, %last;
  mov.u64 %gaps, 0;
  mov.u64 %total, 0;
  mov.u64 %longest_gap, 0;
  mov.u64 %longest_run, 0;
again:
  mov.u64 %now, %globaltimer;
  sub.u64 %step, %now, %last;
  setp.gt.u64 %is_gap, %step, 30000;
  setp.ne.and.u64 %follows_gap, %gaps, 0, %is_gap;
  sub.u64 %run, %last, %run_start;
  @%follows_gap max.u64 %longest_run, %longest_run, %run;
  @%is_gap add.u64 %gaps, %gaps, 1;
  @%is_gap add.u64 %total, %total, %step;
  @%is_gap max.u64 %longest_gap, %longest_gap, %step;
  @%is_gap mov.u64 %run_start, %now;
  mov.u64 %last, %now;
  setp.lt.u64 %goes_on, %now, %end;
  @%goes_on bra again;
  st.u64 [%result], %gaps;
  st.u64 [%result+8], %total;
  st.u64 [%result+16], %longest_gap;
  st.u64 [%result+24], %longest_run;
  ret;
}
)";

}  // namespace

SliceProbe::SliceProbe() {
  CUmodule module = nullptr;
  check(cuda().cuModuleLoadData(&module, probe_source), "cuModuleLoadData");
  check(cuda().cuModuleGetFunction(&function_, module, "cugate_slice_probe"), "cuModuleGetFunction");
  cuda().cuFuncLoad(function_);  // a driver without this call has loaded it already
  check(cuda().cuStreamCreateWithPriority(&stream_, CU_STREAM_NON_BLOCKING, 0), "cuStreamCreate");
}

bool SliceProbe::launch(CUdeviceptr result, std::chrono::nanoseconds length) const {
  std::uint64_t nanoseconds = length.count();
  std::array<void*, 2> parameters{&result, &nanoseconds};
  const CUlaunchConfig config{1, 1, 1, 1, 1, 1, 0, stream_, nullptr, 0};
  return cuda().cuLaunchKernelEx(&config, function_, parameters.data(), nullptr) == CUDA_SUCCESS;
}

bool SliceProbe::is_running() const { return cuda().cuStreamQuery(stream_) == CUDA_ERROR_NOT_READY; }

bool SliceProbe::shows_short_slices(const ProbeResult& result, std::chrono::nanoseconds length) {
  // The last gap can reach past the end, so the time that it ran is at most this.
  const std::uint64_t ran =
      length.count() + result.longest_gap - std::min(result.switched_out, length.count() + result.longest_gap);
  const std::uint64_t millisecond = 1'000'000;
  // The steps of a coarse clock would look like gaps, but shorter ones than any switch.
  const bool switched = result.gaps >= 3 && result.switched_out / result.gaps >= 60'000;
  return switched && (result.longest_run < millisecond || ran < (result.gaps - 2) * millisecond);
}

}  // namespace cugate::driver
