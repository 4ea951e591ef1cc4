#include "shim/spill/ranges.hpp"

namespace cugate::spill {

void Ranges::add_segment(Address address, Size size) {
  segments_[address] = size;
  reserved_ += size;
  make_free(ranges_.emplace(address, Range{size, address}).first);
}

std::optional<Ranges::Address> Ranges::lend(Size size, std::uint64_t stream) {
  const Size taken = round_up(size, alignment);
  for (auto next = free_.lower_bound({taken, 0}); next != free_.end(); ++next) {
    const Address address = next->second;
    Range& range = ranges_.at(address);
    if (range.fence.event && range.fence.stream != stream) continue;
    free_.erase(next);
    if (range.size > taken) {
      ranges_.emplace(address + taken, Range{range.size - taken, range.segment, 0, range.fence});
      free_.emplace(range.size - taken, address + taken);
    }
    range.size = taken;
    range.lent = size;
    used_ += taken;
    return address;
  }
  return std::nullopt;
}

void Ranges::take_back(Address address, Fence fence) {
  const auto range = ranges_.find(address);
  used_ -= range->second.size;
  range->second.lent = 0;
  // It was lent before its stream had reached the last free, and that fence is no longer the stream's latest.
  if (!fence.event && range->second.fence.event) {
    free_.emplace(range->second.size, address);
    return;
  }
  range->second.fence = std::move(fence);
  make_free(range);
}

// A new fence is the latest of its stream, so it also covers a neighbour with an earlier one, or with none.
void Ranges::make_free(Position range) {
  const Fence fence = range->second.fence;
  const auto joins = [&](Position other) {
    const Range& neighbour = other->second;
    if (neighbour.lent != 0 || neighbour.segment != range->second.segment) return false;
    const bool covered = !neighbour.fence.event || (fence.event && neighbour.fence.stream == fence.stream);
    return covered && free_.erase({neighbour.size, other->first}) != 0;
  };
  for (auto next = std::next(range); next != ranges_.end() && joins(next); next = ranges_.erase(next)) {
    range->second.size += next->second.size;
  }
  while (range != ranges_.begin() && joins(std::prev(range))) {
    std::prev(range)->second.size += range->second.size;
    range = std::prev(ranges_.erase(range));
  }
  range->second.fence = fence;
  free_.emplace(range->second.size, range->first);
}

bool Ranges::lift_fences(const std::function<bool(const Fence&)>& is_passed) {
  std::vector<Address> passed;
  bool any_left = false;
  for (auto& [address, range] : ranges_) {
    if (!range.fence.event) continue;
    if (!is_passed(range.fence)) {
      any_left |= range.lent == 0;
    } else if (range.lent != 0) {
      range.fence = {};
    } else {
      passed.push_back(address);
    }
  }
  for (const Address address : passed) {
    const auto range = ranges_.find(address);
    free_.erase({range->second.size, address});
    range->second.fence = {};
    make_free(range);
  }
  return any_left;
}

std::vector<Ranges::Address> Ranges::trim(Size keep) {
  std::vector<Address> removed;
  for (const auto& [address, size] : segments_) {
    const Range& first = ranges_.at(address);
    if (first.lent != 0 || first.fence.event || first.size != size || reserved_ - size < keep) continue;
    free_.erase({size, address});
    ranges_.erase(address);
    reserved_ -= size;
    removed.push_back(address);
  }
  for (const Address address : removed) segments_.erase(address);
  return removed;
}

std::optional<Ranges::Lent> Ranges::find(Address address) const {
  const auto after = ranges_.upper_bound(address);
  if (after == ranges_.begin()) return std::nullopt;
  const auto& [base, range] = *std::prev(after);
  return address - base < range.lent ? std::optional(Lent{base, range.lent}) : std::nullopt;
}

}  // namespace cugate::spill
