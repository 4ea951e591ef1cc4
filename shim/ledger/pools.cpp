#include "shim/ledger/pools.hpp"

#include "shim/driver/guards.hpp"

namespace cugate::ledger {
namespace {

using driver::cuda;

Size attribute(CUmemoryPool pool, CUmemPool_attribute which) {
  cuuint64_t value = 0;
  return cuda().cuMemPoolGetAttribute(pool, which, &value) == CUDA_SUCCESS ? value : 0;
}

Size reserved_by(CUmemoryPool pool) { return attribute(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT); }

}  // namespace

void Pools::update(CUmemoryPool pool) {
  const driver::RelaxedCapture relaxed;
  const std::lock_guard lock(mutex_);
  reserved_[pool] = reserved_by(pool);
  any_ = true;
  count_pools();
}

CUresult Pools::destroy(CUmemoryPool pool, const Attempt& attempt) {
  const std::lock_guard lock(mutex_);
  const CUresult result = attempt();
  if (result == CUDA_SUCCESS) reserved_.erase(pool);
  count_pools();
  return result;
}

CUmemoryPool Pools::current() const {
  const driver::RelaxedCapture relaxed;
  CUmemoryPool pool = nullptr;
  return cuda().cuDeviceGetMemPool(&pool, device_) == CUDA_SUCCESS ? pool : nullptr;
}

Size Pools::spare(CUmemoryPool pool) {
  const driver::RelaxedCapture relaxed;
  return excess(reserved_by(pool), attribute(pool, CU_MEMPOOL_ATTR_USED_MEM_CURRENT));
}

bool Pools::any_spare() {
  const std::lock_guard lock(mutex_);
  return std::any_of(reserved_.begin(), reserved_.end(), [](const auto& each) { return spare(each.first) != 0; });
}

void Pools::note_graph_allocation(Size size) {
  const std::lock_guard lock(mutex_);
  graph_allocation_ = std::max(graph_allocation(), size);
  any_ = true;
}

Size Pools::graph_reserved() const {
  if (graph_allocation() == 0) return 0;
  const driver::RelaxedCapture relaxed;
  cuuint64_t value = 0;
  cuda().cuDeviceGetGraphMemAttribute(device_, CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT, &value);
  return value;
}

void Pools::refresh() {
  if (!any()) return;
  const driver::RelaxedCapture relaxed;
  const std::lock_guard lock(mutex_);
  for (auto& [pool, size] : reserved_) size = reserved_by(pool);
  count_pools();
  ledger_.set(Kind::graphs, graph_reserved());
}

void Pools::trim() {
  if (!any()) return;
  {
    const driver::RelaxedCapture relaxed;
    const std::lock_guard lock(mutex_);
    for (const auto& [pool, size] : reserved_) cuda().cuMemPoolTrimTo(pool, 0);
    if (graph_allocation() != 0) cuda().cuDeviceGraphMemTrim(device_);
  }
  refresh();
}

void Pools::count_pools() {
  Size sum = 0;
  for (const auto& [pool, size] : reserved_) sum += size;
  ledger_.set(Kind::pools, sum);
}

}  // namespace cugate::ledger
