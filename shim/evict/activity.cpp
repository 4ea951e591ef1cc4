#include "shim/evict/activity.hpp"

namespace cugate::evict {
namespace {

bool has_unfinished_kernel(const ProgramActivity::Gpu& gpu) { return gpu.gate->trackers().any_unfinished(); }

}  // namespace

void ProgramActivity::add(CUdevice device, gate::Gate& gate) {
  const std::lock_guard lock(mutex_);
  gpus_.push_back({device, &gate});
}

std::vector<ProgramActivity::Gpu> ProgramActivity::gpus() const {
  const std::lock_guard lock(mutex_);
  return gpus_;
}

Duration ProgramActivity::idle_for(std::optional<CUdevice> device) {
  const std::uint64_t serial = device_calls_.serial();
  if (serial_seen_.exchange(serial) != serial || !device_calls_.is_empty() || !restores_.is_empty())
    call_seen_at_ = base::now();
  Duration least = std::max(base::now() - call_seen_at_.load(), Duration::zero());
  for (const Gpu& gpu : gpus()) {
    if (!device || gpu.device == device) least = std::min(least, gpu.gate->idle_for());
  }
  return least;
}

bool ProgramActivity::any_kernel_unfinished() const { return std::ranges::any_of(gpus(), has_unfinished_kernel); }

// The launches before the kernels: one that leaves the gate meanwhile has left its kernel to be seen.
bool ProgramActivity::is_quiet(const gate::Gate* only) const {
  std::vector<Gpu> asked = gpus();
  if (only != nullptr) std::erase_if(asked, [&](const Gpu& gpu) { return gpu.gate != only; });
  for (const Gpu& gpu : asked) {
    const gate::Activity launches = gpu.gate->permit().activity();
    if (launches.in_call() || launches.has_sleepers()) return false;
  }
  return std::ranges::none_of(asked, has_unfinished_kernel);
}

std::list<gate::GateBypass> ProgramActivity::bypass_gates() const {
  std::list<gate::GateBypass> bypasses;
  for (const Gpu& gpu : gpus()) bypasses.emplace_back(*gpu.gate);
  return bypasses;
}

}  // namespace cugate::evict
