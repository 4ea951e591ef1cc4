// The one table of the program's allocations, on every GPU and in order of address. An array stands in it under its
// handle, which is a host address. Entries never overlap. Any thread may call it.
//
// An entry is taken out before the driver is asked to free it, since the driver may at once give its address to another
// thread. Its charge lasts until the driver has answered, and goes back if the answer is an error.
//
// Memory that can be spilled is in the table too. Only shim/spill adds or drops a reference to that, under a lock of
// its own that comes before the table's. The table's lock comes before a ledger's, and no driver call is made under it.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <optional>
#include <unordered_map>
#include <vector>
#include "shim/ledger/ledger.hpp"

namespace cugate::ledger {

// The physical memory behind a block or a handle. It lasts until its last entry and its last handle are gone.
struct Backing {
  Ledger::Charge charge;
  std::optional<CUmemGenericAllocationHandle> handle;  // of memory that the program maps itself
  bool movable = false;                                // it is then a spill::Block
};

struct Allocation {
  CUdeviceptr address;
  Size size;
  CUcontext context;  // with which it ends, or null
  std::shared_ptr<Backing> backing;
};

class AllocationTable {
 public:
  // Whatever it overlaps was freed in some way that passed no hook, and is dropped.
  void add(Allocation allocation);
  // These two leave movable memory alone. Like each call that takes an attempt, it makes that in any case.
  CUresult free(CUdeviceptr address, const Attempt& attempt);
  void forget_context(CUcontext context);

  // The movable allocations that overlap a range, in order.
  std::vector<Allocation> movable_in(CUdeviceptr address, Size size) const;
  void remove(CUdeviceptr address);

  // Takes the place of cuMemFree, on a thread that must not wait. The block counts until free_postponed() has freed it.
  // False if the address is not known.
  bool postpone_free(CUdeviceptr address);
  bool any_postponed() const;
  // Under a pin. Each free waits for the kernels in its context, and `go_on` is asked before it.
  void free_postponed(const std::function<bool()>& go_on);

  // Virtual memory. The program holds a handle once for its creation, and once for each time that it has retained it.
  void add_handle(std::shared_ptr<Backing> backing);
  // Null unless the program holds the handle.
  std::shared_ptr<Backing> find_handle(CUmemGenericAllocationHandle handle) const;
  void mapped(CUdeviceptr address, Size size, CUmemGenericAllocationHandle handle);
  void retained(CUmemGenericAllocationHandle handle, CUdeviceptr address);
  CUresult release(CUmemGenericAllocationHandle handle, const Attempt& attempt);
  CUresult unmap(CUdeviceptr address, Size size, const Attempt& attempt);

  // Pools of the GPU's own memory have a device, and those of managed memory have none.
  void add_pool(CUmemoryPool pool, std::optional<CUdevice> device);
  std::optional<CUdevice> device_of(CUmemoryPool pool) const;
  bool is_managed(CUmemoryPool pool) const;
  void forget_pool(CUmemoryPool pool);

  // Whether any graph has a node that allocates.
  bool graphs_allocate() const { return graphs_allocate_.load(); }
  void note_graph_allocation() { graphs_allocate_ = true; }

 private:
  using Entries = std::map<CUdeviceptr, Allocation>;

  // These two under the lock.
  std::pair<Entries::const_iterator, Entries::const_iterator> overlapping(CUdeviceptr address, Size size) const;
  Entries::node_type extract_block(CUdeviceptr address);

  mutable std::mutex mutex_;  // for all below
  Entries entries_, postponed_;
  std::unordered_multimap<CUmemGenericAllocationHandle, std::shared_ptr<Backing>> handles_;
  std::unordered_map<CUmemoryPool, std::optional<CUdevice>> pools_;
  std::atomic<bool> graphs_allocate_{false};
};

}  // namespace cugate::ledger
