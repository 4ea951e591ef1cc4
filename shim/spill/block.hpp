// One range of addresses, backed by chunks. Guarded by DeviceAccess::mutex() from enlist() on.
#pragma once

#include <list>

#include "shim/spill/chunk_store.hpp"

namespace cugate::spill {

class Block {
 public:
  // `size` is in whole pages. Throws Failure.
  Block(ChunkStore& store, Size size, const CUmemAllocationProp& properties) : range_(size) {
    const Size usual = chunk_size(store.site().device.capacity);
    for (Size offset = 0; offset < size; offset += usual) {
      Chunk& chunk = chunks_.emplace_back(store, ledger::Kind::plain, std::min(usual, size - offset), properties);
      must(driver::cuda().cuMemMap(address() + offset, chunk.size(), 0, chunk.handle().get(), 0), "cuMemMap");
      chunk.mapped(address() + offset, chunk.size(), 0);
    }
    grant(full_access(properties.location.id));
  }

  void enlist(ledger::Ledger::Charge charge) {
    charge_.emplace(std::move(charge));
    for (Chunk& chunk : chunks_) chunk.enlist();
  }

  // Throws Failure.
  void grant(const CUmemAccessDesc& access) {
    for (Chunk& chunk : chunks_) chunk.settle();
    must(driver::cuda().cuMemSetAccess(address(), size(), &access, 1), "cuMemSetAccess");
    CUdeviceptr next = address();
    for (Chunk& chunk : chunks_) chunk.granted(std::exchange(next, next + chunk.size()), access);
  }

  CUdeviceptr address() const { return range_.address(); }
  Size size() const { return range_.size(); }

 private:
  std::optional<ledger::Ledger::Charge> charge_;
  Reservation range_;
  std::list<Chunk> chunks_;
};

// An allocation as the program knows it.
struct Extent {
  CUdeviceptr address = 0;
  Size size = 0;
  CUcontext context = nullptr;
  CUmemoryPool pool = nullptr;
};

}  // namespace cugate::spill
