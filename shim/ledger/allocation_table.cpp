#include "shim/ledger/allocation_table.hpp"

#include "shim/driver/guards.hpp"

namespace cugate::ledger {

template <class Map>
CUresult AllocationTable::remove(Map& map, std::uint64_t name, const Attempt& attempt) {
  std::unique_lock lock(mutex_);
  auto node = map.extract(name);
  lock.unlock();
  const CUresult result = attempt();
  if (result != CUDA_SUCCESS && node) {
    lock.lock();
    map.insert(std::move(node));
  }
  return result;
}

void AllocationTable::add(std::uint64_t name, CUcontext context, Ledger::Charge charge) {
  const std::lock_guard lock(mutex_);
  blocks_.erase(name);  // freed in some way that passed no hook
  blocks_.emplace(name, Block{context, std::move(charge)});
}

CUresult AllocationTable::free(std::uint64_t name, const Attempt& attempt) { return remove(blocks_, name, attempt); }

void AllocationTable::forget_context(CUcontext context) {
  const std::lock_guard lock(mutex_);
  const auto is_in_it = [&](const auto& block) { return block.second.context == context; };
  std::erase_if(blocks_, is_in_it);
  std::erase_if(postponed_, is_in_it);
}

bool AllocationTable::postpone_free(CUdeviceptr address) {
  const std::lock_guard lock(mutex_);
  const auto known = blocks_.find(address);
  if (known == blocks_.end() || known->second.context == nullptr) return false;
  return postponed_.insert(blocks_.extract(known)).inserted;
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

void AllocationTable::add_handle(CUmemGenericAllocationHandle handle, Ledger::Charge charge) {
  auto backing = std::make_shared<Backing>(Backing{handle, std::move(charge)});
  const std::lock_guard lock(mutex_);
  handles_.emplace(handle, std::move(backing));
}

void AllocationTable::mapped(CUdeviceptr address, CUmemGenericAllocationHandle handle) {
  const std::lock_guard lock(mutex_);
  if (const auto known = handles_.find(handle); known != handles_.end()) mappings_[address] = known->second;
}

void AllocationTable::retained(CUmemGenericAllocationHandle handle, CUdeviceptr address) {
  const std::lock_guard lock(mutex_);
  const auto after = mappings_.upper_bound(address);
  if (after == mappings_.begin()) return;
  // The driver gives back the handle that was mapped. Any other is host or imported memory further on.
  if (const auto& backing = std::prev(after)->second; backing->handle == handle) handles_.emplace(handle, backing);
}

CUresult AllocationTable::release(CUmemGenericAllocationHandle handle, const Attempt& attempt) {
  return remove(handles_, handle, attempt);
}

CUresult AllocationTable::unmap(CUdeviceptr address, Size size, const Attempt& attempt) {
  decltype(mappings_) leaving;
  std::unique_lock lock(mutex_);
  for (auto next = mappings_.lower_bound(address); next != mappings_.end() && next->first - address < size;) {
    leaving.insert(mappings_.extract(next++));
  }
  lock.unlock();
  const CUresult result = attempt();
  if (result != CUDA_SUCCESS) {
    lock.lock();
    mappings_.merge(leaving);
  }
  return result;
}

void AllocationTable::add_pool(CUmemoryPool pool, CUdevice device) {
  const std::lock_guard lock(mutex_);
  pools_[pool] = device;
}

std::optional<CUdevice> AllocationTable::device_of(CUmemoryPool pool) const {
  const std::lock_guard lock(mutex_);
  const auto known = pools_.find(pool);
  return known != pools_.end() ? std::optional(known->second) : std::nullopt;
}

void AllocationTable::add_managed_pool(CUmemoryPool pool) {
  const std::lock_guard lock(mutex_);
  managed_pools_.insert(pool);
}

bool AllocationTable::is_managed(CUmemoryPool pool) const {
  const std::lock_guard lock(mutex_);
  return managed_pools_.contains(pool);
}

void AllocationTable::forget_pool(CUmemoryPool pool) {
  const std::lock_guard lock(mutex_);
  pools_.erase(pool);
  managed_pools_.erase(pool);
}

}  // namespace cugate::ledger
