// The unit that moves: physical memory, on the GPU or on the host, and the addresses at which the program sees it.
// Guarded by DeviceAccess::mutex() from enlist() on.
//
// Its bytes are always in exactly one place. Its addresses may lag behind: a chunk is *settled* when they all show
// that place, and no call that touches device memory gets through until every chunk is.
#pragma once

#include "shim/ledger/ledger.hpp"
#include "shim/spill/host_pages.hpp"

namespace cugate::spill {

class Chunk {
 public:
  // Hears of each change to a chunk that is enlisted, and last of its end.
  using Observer = std::function<void(Chunk& chunk, bool lives)>;

  // On the GPU. Its host pages go back to `pages`. Throws Failure.
  Chunk(HostPages& pages, ledger::Kind kind, Size size, const CUmemAllocationProp& properties);
  Chunk(const Chunk&) = delete;
  ~Chunk();

  // From now on it can move.
  void enlist(Observer observer);

  ledger::Kind kind() const { return kind_; }
  Size size() const { return size_; }
  const CUmemAllocationProp& properties() const { return properties_; }
  bool is_spilled() const { return host_ != nullptr; }
  const Handle& handle() const { return host_ ? host_->handle() : *device_; }
  CUdeviceptr host_address() const { return host_->address(); }

  // These three note what the driver has done.
  void mapped(CUdeviceptr address, Size size, Size offset);
  void unmapped(CUdeviceptr address);
  void granted(CUdeviceptr address, const CUmemAccessDesc& access);

  // Somebody whom cugate cannot hold has been shown it.
  void pin();
  bool is_pinned() const;

  bool is_settled() const;
  // Throws Failure.
  void settle();

  // The steps of a move. Those that throw Failure leave the bytes where they were.
  // An address at which its GPU can read and write all of the GPU's copy, or 0.
  CUdeviceptr open_address() const;
  void leave_for(HostPages::Page& page);
  void begin_return(const Handle& device);
  void cancel_return();
  void end_return(std::unique_ptr<Handle> device);

 private:
  // `stale` is mapped, but to the wrong memory or without its access.
  enum class Place { nowhere, device, host, stale };
  struct Mapping {
    CUdeviceptr address;
    Size size, offset;
    Place shows;
    std::vector<CUmemAccessDesc> access;
  };

  Place home() const { return is_spilled() ? Place::host : Place::device; }
  void show(Place place, const Handle* handle);
  void notify() { observer_(*this, true); }

  HostPages& pages_;
  Observer observer_ = [](Chunk&, bool) {};
  const ledger::Kind kind_;
  const Size size_;
  const CUmemAllocationProp properties_;
  std::unique_ptr<Handle> device_;
  HostPages::Page host_;
  std::vector<Mapping> mappings_;
  bool exposed_ = false;
};

}  // namespace cugate::spill
