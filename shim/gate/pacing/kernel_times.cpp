#include "shim/gate/pacing/kernel_times.hpp"

namespace cugate::gate {
namespace {

constexpr GpuTime resolution{100};
constexpr int tag_shift = 34;

bool holds(std::uint64_t entry, std::uint64_t key) { return entry != 0 && entry >> tag_shift == key >> tag_shift; }

}  // namespace

KernelTimes::Estimate KernelTimes::find(std::uint64_t key) const noexcept {
  for (std::size_t way = 0; way < ways; ++way) {
    const std::uint64_t entry = entries_[(key + way) % size].load(std::memory_order_relaxed);
    if (holds(entry, key))
      return {resolution * static_cast<std::uint32_t>(entry), static_cast<unsigned>(entry >> 32 & 3)};
  }
  return {};
}

void KernelTimes::learn(std::uint64_t key, GpuTime sample, bool alone) noexcept {
  const Estimate old = find(key);
  const GpuTime ceiling = std::clamp(alone ? sample : sample / 4, old.time, 2 * old.time + resolution);
  const GpuTime time = old.samples == 0 ? sample : std::min(sample, ceiling);
  const std::uint64_t steps = std::clamp<std::int64_t>(time / resolution, 0, UINT32_MAX);
  const std::uint64_t samples = std::min(old.samples + 1, settled);
  std::size_t place = key + steps % ways;  // any way will do when all are taken
  for (std::size_t way = 0; way < ways; ++way) {
    const std::uint64_t entry = entries_[(key + way) % size].load(std::memory_order_relaxed);
    if (entry != 0 && !holds(entry, key)) continue;
    place = key + way;
    break;
  }
  entries_[place % size].store(key >> tag_shift << tag_shift | samples << 32 | steps, std::memory_order_relaxed);
}

}  // namespace cugate::gate
