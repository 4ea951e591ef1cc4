// The program's allocations on every GPU, by the names under which it frees them. Thread-safe.
//
// A name is taken out before the driver is asked to free it, since the driver may at once give it to another thread.
// Its charge lasts until the driver has answered, and goes back if the answer is an error.
#pragma once

#include <map>
#include <unordered_map>
#include <unordered_set>

#include "shim/ledger/pools.hpp"

namespace cugate::ledger {

class AllocationTable {
 public:
  // A device pointer, or an array's handle. It goes with its context, unless that is null.
  void add(std::uint64_t name, CUcontext context, Ledger::Charge charge);
  // Like the other calls that take an attempt, it makes it whether or not it knows the name.
  CUresult free(std::uint64_t name, const Attempt& attempt);
  void forget_context(CUcontext context);

  // Takes the place of cuMemFree, on a thread that must not wait. The block counts until free_postponed() has freed it.
  // False if the address is not known.
  bool postpone_free(CUdeviceptr address);
  bool any_postponed() const;
  // Under a pin. Each free waits for the kernels in its context, and `go_on` is asked before it.
  void free_postponed(const std::function<bool()>& go_on);

  // Virtual memory counts until its last handle and its last mapping are gone.
  void add_handle(CUmemGenericAllocationHandle handle, Ledger::Charge charge);
  void mapped(CUdeviceptr address, CUmemGenericAllocationHandle handle);
  void retained(CUmemGenericAllocationHandle handle, CUdeviceptr address);
  CUresult release(CUmemGenericAllocationHandle handle, const Attempt& attempt);
  CUresult unmap(CUdeviceptr address, Size size, const Attempt& attempt);

  // Only pools of GPU memory have a device.
  void add_pool(CUmemoryPool pool, CUdevice device);
  std::optional<CUdevice> device_of(CUmemoryPool pool) const;
  void add_managed_pool(CUmemoryPool pool);
  bool is_managed(CUmemoryPool pool) const;
  void forget_pool(CUmemoryPool pool);

  // Whether any graph has a node that allocates.
  bool graphs_allocate() const { return graphs_allocate_.load(); }
  void note_graph_allocation() { graphs_allocate_ = true; }

 private:
  struct Block {
    CUcontext context;
    Ledger::Charge charge;
  };
  struct Backing {
    CUmemGenericAllocationHandle handle;
    Ledger::Charge charge;
  };

  template <class Map>
  CUresult remove(Map& map, std::uint64_t name, const Attempt& attempt);

  mutable std::mutex mutex_;
  std::unordered_map<std::uint64_t, Block> blocks_, postponed_;
  std::unordered_multimap<std::uint64_t, std::shared_ptr<Backing>> handles_;
  std::map<CUdeviceptr, std::shared_ptr<Backing>> mappings_;
  std::unordered_map<CUmemoryPool, CUdevice> pools_;
  std::unordered_set<CUmemoryPool> managed_pools_;
  std::atomic<bool> graphs_allocate_{false};
};

}  // namespace cugate::ledger
