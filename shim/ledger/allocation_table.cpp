#include "shim/ledger/allocation_table.hpp"
#include <algorithm>
#include "shim/driver/guards.hpp"

namespace cugate::ledger {

template <class Map>
static CUresult drop_or_put_back(std::unique_lock<std::mutex>& lock, Map& map, typename Map::node_type node,
                                 const Attempt& attempt) {
  lock.unlock();
  const CUresult result = attempt();
  if (result != CUDA_SUCCESS && node) {
    lock.lock();
    map.insert(std::move(node));
  }
  return result;
}

auto AllocationTable::overlapping(CUdeviceptr address, Size size) const
    -> std::pair<Entries::const_iterator, Entries::const_iterator> {
  auto first = entries_.upper_bound(address);
  if (first != entries_.begin() && address - std::prev(first)->first < std::prev(first)->second.size) --first;
  auto last = first;
  while (last != entries_.end() && excess(last->first, address) < size) ++last;
  return {first, last};
}

AllocationTable::Entries::node_type AllocationTable::extract_block(CUdeviceptr address) {
  const auto known = entries_.find(address);
  if (known == entries_.end() || known->second.backing->handle || known->second.backing->movable) return {};
  return entries_.extract(known);
}

void AllocationTable::add(Allocation allocation) {
  allocation.size = std::max<Size>(allocation.size, 1);
  const std::lock_guard lock(mutex_);
  const auto [first, last] = overlapping(allocation.address, allocation.size);
  entries_.emplace_hint(entries_.erase(first, last), allocation.address, std::move(allocation));
}

CUresult AllocationTable::free(CUdeviceptr address, const Attempt& attempt) {
  std::unique_lock lock(mutex_);
  return drop_or_put_back(lock, entries_, extract_block(address), attempt);
}

void AllocationTable::forget_context(CUcontext context) {
  const std::lock_guard lock(mutex_);
  const auto is_in_it = [&](const auto& each) {
    return each.second.context == context && !each.second.backing->movable;
  };
  std::erase_if(entries_, is_in_it);
  std::erase_if(postponed_, is_in_it);
}

std::vector<Allocation> AllocationTable::movable_in(CUdeviceptr address, Size size) const {
  std::vector<Allocation> found;
  const std::lock_guard lock(mutex_);
  for (auto [next, last] = overlapping(address, size); next != last; ++next) {
    if (next->second.backing->movable) found.push_back(next->second);
  }
  return found;
}

void AllocationTable::remove(CUdeviceptr address) {
  Entries::node_type removed;  // outlives the lock, since the end of movable memory calls the driver
  const std::lock_guard lock(mutex_);
  removed = entries_.extract(address);
}

bool AllocationTable::postpone_free(CUdeviceptr address) {
  const std::lock_guard lock(mutex_);
  const auto known = entries_.find(address);
  if (known == entries_.end() || known->second.context == nullptr) return false;
  return postponed_.insert(extract_block(address)).inserted;
}

bool AllocationTable::any_postponed() const {
  const std::lock_guard lock(mutex_);
  return !postponed_.empty();
}

void AllocationTable::free_postponed(const std::function<bool()>& go_on) {
  const driver::RelaxedCapture relaxed;
  while (go_on()) {
    std::unique_lock lock(mutex_);
    if (postponed_.empty()) return;
    const auto block = postponed_.extract(postponed_.begin());
    lock.unlock();
    const driver::CurrentContext current(block.mapped().context);
    driver::cuda().cuMemFree_v2(block.key());
  }
}

void AllocationTable::add_handle(std::shared_ptr<Backing> backing) {
  const std::lock_guard lock(mutex_);
  handles_.emplace(backing->handle.value_or(0), std::move(backing));
}

std::shared_ptr<Backing> AllocationTable::find_handle(CUmemGenericAllocationHandle handle) const {
  const std::lock_guard lock(mutex_);
  const auto known = handles_.find(handle);
  return known != handles_.end() ? known->second : nullptr;
}

void AllocationTable::mapped(CUdeviceptr address, Size size, CUmemGenericAllocationHandle handle) {
  if (std::shared_ptr<Backing> backing = find_handle(handle)) add({address, size, nullptr, std::move(backing)});
}

// Host memory and imported memory have no entry.
void AllocationTable::retained(CUmemGenericAllocationHandle handle, CUdeviceptr address) {
  const std::lock_guard lock(mutex_);
  const auto [found, last] = overlapping(address, 1);
  if (found != last && found->second.backing->handle == handle) handles_.emplace(handle, found->second.backing);
}

CUresult AllocationTable::release(CUmemGenericAllocationHandle handle, const Attempt& attempt) {
  std::unique_lock lock(mutex_);
  return drop_or_put_back(lock, handles_, handles_.extract(handle), attempt);
}

CUresult AllocationTable::unmap(CUdeviceptr address, Size size, const Attempt& attempt) {
  Entries leaving;
  std::unique_lock lock(mutex_);
  for (auto [next, last] = overlapping(address, size); next != last;) {
    if (const auto each = next++; each->second.backing->handle) leaving.insert(entries_.extract(each));
  }
  lock.unlock();
  const CUresult result = attempt();
  if (result != CUDA_SUCCESS) {
    lock.lock();
    entries_.merge(leaving);
  }
  return result;
}

void AllocationTable::add_pool(CUmemoryPool pool, std::optional<CUdevice> device) {
  const std::lock_guard lock(mutex_);
  pools_[pool] = device;
}

std::optional<CUdevice> AllocationTable::device_of(CUmemoryPool pool) const {
  const std::lock_guard lock(mutex_);
  const auto known = pools_.find(pool);
  return known != pools_.end() ? known->second : std::nullopt;
}

bool AllocationTable::is_managed(CUmemoryPool pool) const {
  const std::lock_guard lock(mutex_);
  return pools_.contains(pool) && !pools_.at(pool);
}

void AllocationTable::forget_pool(CUmemoryPool pool) {
  const std::lock_guard lock(mutex_);
  pools_.erase(pool);
}

}  // namespace cugate::ledger
