#include "shim/gate/pacing/slice_check.hpp"

#include "shim/driver/guards.hpp"

namespace cugate::gate {
namespace {

using namespace std::chrono_literals;

// Three of a rival's 2 ms slices fit.
constexpr Duration probe_length = 8ms;
constexpr Duration probe_patience = 100ms;
constexpr unsigned most_probes = 5;
constexpr Duration first_probe_rest = 250ms;  // it grows fourfold with each try
constexpr Duration longest_probe_rest = first_probe_rest * (1 << 2 * most_probes);

}  // namespace

std::optional<SliceCheck::Loaded> SliceCheck::loaded() const {
  const std::lock_guard lock(mutex_);
  return loaded_;
}

void SliceCheck::load(CUcontext context) {
  if (loaded()) return;
  const driver::CurrentContext current(context);
  const driver::RelaxedCapture relaxed;
  try {
    const driver::SliceProbe probe;
    void* result = nullptr;
    driver::check(driver::cuda().cuMemAllocHost_v2(&result, sizeof(driver::ProbeResult)), "cuMemAllocHost");
    const std::lock_guard lock(mutex_);
    loaded_.emplace(Loaded{context, probe, static_cast<driver::ProbeResult*>(result)});
  } catch (const std::runtime_error&) {
    return;  // slices stay unproven, so no pause is lifted
  }
}

void SliceCheck::forget(CUcontext context) {
  const std::lock_guard lock(mutex_);
  if (loaded_ && loaded_->context == context) loaded_.reset();
}

bool SliceCheck::claim(const board::OwnSlot& own_slot, const Snapshot& snapshot, Time now) {
  if (snapshot.rules.slices_work || tries_ >= most_probes || !loaded()) return false;
  bool has_rival = false;
  for (std::size_t i = 0; i < snapshot.count; ++i) {
    const Member& other = snapshot.members[i];
    // A higher priority that fills its long slices would leave the probe a single run.
    const bool busy = other.saturates != Saturates::no && other.priority <= snapshot.members[own_slot.index()].priority;
    has_rival |= i != own_slot.index() && other.present && other.wants && !other.blocked && (busy || other.host_bound);
  }
  board::Shared<Time>& next = own_slot.header().scheduling.next_probe_at;
  Time due = next.load();
  if (!has_rival || (due > now && due <= now + longest_probe_rest)) return false;
  if (!next.compare_exchange_strong(due, now + first_probe_rest * (1 << 2 * tries_))) return false;
  ++tries_;
  return true;
}

bool SliceCheck::sees_short_slices() {
  const contexts::Contexts::Pin pin = contexts_.try_pin();
  const std::optional<Loaded> own = pin ? loaded() : std::nullopt;
  if (!own) return false;
  const driver::CurrentContext current(own->context);
  const driver::RelaxedCapture relaxed;
  if (own->probe.is_running()) return false;
  *own->result = {};
  if (!own->probe.launch(reinterpret_cast<CUdeviceptr>(own->result), probe_length)) return false;
  const auto is_over = [&] { return !own->probe.is_running() || contexts_.closing(); };
  if (!base::wait_until(base::now() + probe_patience, is_over, {1ms, 1ms}) || contexts_.closing()) return false;
  return driver::SliceProbe::shows_short_slices(*own->result, probe_length);
}

}  // namespace cugate::gate
