#include "tools/cugate/doctor/slice_test.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <utility>

#include "shim/driver/channel_groups.hpp"
#include "shim/driver/cuda.hpp"
#include "tools/cugate/doctor/rival.hpp"
#include "tools/cugate/doctor/telling.hpp"

namespace cugate::doctor {
namespace {

using namespace std::chrono_literals;
using driver::ProbeResult;
using driver::SliceProbe;

// Doctor may run beside a server, so it stops at the first clear answer. Four of libcuda's turns for each process take
// 18 ms. The longer tries are for a GPU on which others take turns too.
constexpr std::array<std::chrono::nanoseconds, 4> try_lengths{20ms, 20ms, 40ms, 40ms};
constexpr std::chrono::nanoseconds rivals_margin = 10ms;  // it starts first, and must end last
constexpr std::uint64_t least_gaps = 3;

// The longest run and the mean one are both bounds: a rival that was late spoils the first, and one that ended early
// the second. There is at least one gap.
std::string run_in_microseconds(const ProbeResult& seen, std::chrono::nanoseconds length) {
  const std::uint64_t span = length.count() + seen.longest_gap;
  return std::to_string(std::min(seen.longest_run, (span - std::min(span, seen.switched_out)) / seen.gaps) / 1000);
}

const char* measure_slices(const driver::Device& gpu, driver::ChannelGroups& groups, Rival& rival) {
  const ProbeContext own(gpu.ordinal);
  if (!groups.has_compute_group(gpu.ordinal)) return "absent";
  if (!groups.apply(gpu.ordinal, {.compute = SliceProbe::slice})) return "refused";
  rival.open(gpu.ordinal);
  bool looked_ignored = false;
  for (const std::chrono::nanoseconds length : try_lengths) {
    rival.launch(length + rivals_margin);
    own.launch(length);
    const ProbeResult seen = own.finish(), rivals = rival.finish();
    const bool works = SliceProbe::shows_short_slices(seen, length);
    // Short turns are proof. Long ones count only if the two took turns, and only the second time.
    const bool took_turns = seen.gaps >= least_gaps && rivals.gaps >= least_gaps;
    if (!works && !(took_turns && std::exchange(looked_ignored, true))) continue;
    tell(gpu.uuid, "slices-run", run_in_microseconds(seen, length));
    return works ? "work" : "ignored";
  }
  throw std::runtime_error("two processes never took turns for long enough; the GPU may be too busy");
}

void measure_each(const std::vector<std::string>& gpus, driver::ChannelGroups& groups) {
  Rival rival;
  start_cuda();
  groups.watch();
  int count = 0;
  driver::check(driver::cuda().cuDeviceGetCount(&count), "cuDeviceGetCount");
  for (CUdevice ordinal = 0; ordinal < count; ++ordinal) {
    const driver::Device gpu = driver::describe_device(ordinal);
    if (std::ranges::count(gpus, gpu.uuid) == 0) continue;
    attempt(gpu.uuid, "slices", [&] { return measure_slices(gpu, groups, rival); });
  }
}

}  // namespace

void test_slices(const std::vector<std::string>& gpus) {
  driver::ChannelGroups groups;
  try {
    measure_each(gpus, groups);
  } catch (const std::runtime_error& error) {
    for (const std::string& gpu : gpus) tell(gpu, "slices-error", error.what());
  }
  std::_Exit(0);  // `groups` must outlive the calls that libcuda makes at exit
}

}  // namespace cugate::doctor
