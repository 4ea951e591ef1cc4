#include "shim/spill/host_pages.hpp"

#include <algorithm>

#include "shim/spill/host_memory.hpp"

namespace cugate::spill {

void HostPages::read_limits() {
  const Size held = on_host_.load();
  const HostMemory host = read_host_memory();
  limit_ = gpu_.settings()->process.spill_limit.of({host.total}).count;
  ceiling_ = held + host.spare();
}

Size HostPages::unclaimed() const { return excess(std::min(limit_.load(), ceiling_.load()), on_host_.load()); }

HostPages::Page HostPages::take(Size size) {
  const std::lock_guard lock(mutex_);
  auto node = pages_.extract(size);
  if (!node) return nullptr;
  prepared_ -= size;
  return std::move(node.mapped());
}

void HostPages::give(Page page) {
  const std::lock_guard lock(mutex_);
  prepared_ += page->size();
  pages_.emplace(page->size(), std::move(page));
}

HostPages::Page HostPages::create(Size size) {
  if (size <= room()) {
    const std::lock_guard lock(mutex_);
    for (; size > unclaimed() && !pages_.empty(); pages_.erase(pages_.begin())) prepared_ -= pages_.begin()->first;
  }
  return make(size);
}

HostPages::Page HostPages::make(Size size) {
  const Size held = on_host_ += size;
  try {
    if (held > limit_.load()) throw Failure("spill_limit is reached", CUDA_ERROR_OUT_OF_MEMORY);
    if (held > ceiling_.load()) throw Failure("the host has no memory to spare", CUDA_ERROR_OUT_OF_MEMORY);
    const int first = preferred_.load();
    try {
      return std::make_unique<HostPage>(size, locations_[first], gpu_.device.ordinal, on_host_);
    } catch (const Failure& failure) {
      try {
        Page page = std::make_unique<HostPage>(size, locations_[1 - first], gpu_.device.ordinal, on_host_);
        preferred_ = 1 - first;
        return page;
      } catch (const Failure&) {
        throw Failure(failure);
      }
    }
  } catch (const std::exception&) {
    on_host_ -= size;
    throw;
  }
}

bool HostPages::approach(std::span<const Size> sizes) {
  std::map<Size, std::ptrdiff_t> missing;
  for (const Size size : sizes) ++missing[size];
  {
    const std::lock_guard lock(mutex_);
    for (const auto& [size, page] : pages_) --missing[size];
  }
  const bool too_many = on_host_.load() > std::min(limit_.load(), ceiling_.load());
  for (const auto& [size, count] : missing) {
    if ((count < 0 || too_many) && take(size)) return true;
  }
  const auto next = std::find_if(missing.rbegin(), missing.rend(),
                                 [&](const auto& each) { return each.second > 0 && each.first <= unclaimed(); });
  if (next == missing.rend()) return false;
  give(make(next->first));
  return true;
}

}  // namespace cugate::spill
