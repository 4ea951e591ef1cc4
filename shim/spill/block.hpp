// Memory that can be spilled, as it stands in the allocation table: either a range of addresses backed by chunks, or
// one chunk that the program maps itself. From enlist() on, it is used and destroyed only under DeviceAccess::mutex().
#pragma once

#include <algorithm>
#include <list>
#include <optional>
#include <vector>
#include "shim/ledger/allocation_table.hpp"
#include "shim/spill/chunk_store.hpp"

namespace cugate::spill {

class Block : public ledger::Backing {
 public:
  // Only a plain block has addresses of its own. `size` is in whole pages. Throws Failure.
  Block(ChunkStore& store, ledger::Kind kind, Size size, const CUmemAllocationProp& properties)
      : Backing{.movable = true} {
    if (kind != ledger::Kind::plain) {
      chunks_.emplace_back(store.pages(), kind, size, properties);
      return;
    }
    address_ = range_.emplace(size).address();
    size_ = size;
    for (Size offset = 0; offset < size; offset += store.usual_chunk()) {
      Chunk& chunk =
          chunks_.emplace_back(store.pages(), kind, std::min(store.usual_chunk(), size - offset), properties);
      must(driver::cuda().cuMemMap(address() + offset, chunk.size(), 0, chunk.handle().get(), 0), "cuMemMap");
      chunk.mapped(address() + offset, chunk.size(), 0);
    }
    grant(full_access(properties.location.id));
  }

  void enlist(ChunkStore& store, ledger::Ledger::Charge taken) {
    charge.emplace(std::move(taken));
    for (Chunk& chunk : chunks_) chunk.enlist(store);
  }

  // Of a plain block. Throws Failure.
  void grant(const CUmemAccessDesc& access) {
    for (Chunk& chunk : chunks_) chunk.settle();
    must(driver::cuda().cuMemSetAccess(address(), size(), &access, 1), "cuMemSetAccess");
    CUdeviceptr next = address();
    for (Chunk& chunk : chunks_) chunk.granted(std::exchange(next, next + chunk.size()), access);
  }

  CUdeviceptr address() const { return address_; }
  Size size() const { return size_; }
  std::list<Chunk>& chunks() { return chunks_; }

  // The size that the program asked for, while it holds the block as one plain allocation. Otherwise 0.
  Size requested = 0;

 private:
  std::optional<Reservation> range_;  // outlives the chunks that are mapped in it
  CUdeviceptr address_ = 0;
  Size size_ = 0;
  std::list<Chunk> chunks_;
};

// Of an entry that AllocationTable::movable_in() gave.
inline Block& block_of(const ledger::Allocation& allocation) { return static_cast<Block&>(*allocation.backing); }

struct MappedChunk {
  Chunk* chunk;
  CUdeviceptr address;
};

// The chunks that the program sees in a range of addresses.
inline std::vector<MappedChunk> chunks_in(const ledger::AllocationTable& table, CUdeviceptr address, Size size) {
  std::vector<MappedChunk> found;
  for (const ledger::Allocation& allocation : table.movable_in(address, size)) {
    CUdeviceptr next = allocation.address;
    for (Chunk& chunk : block_of(allocation).chunks()) {
      const CUdeviceptr start = std::exchange(next, next + chunk.size());
      if (next > address && excess(start, address) < size) found.push_back({&chunk, start});
    }
  }
  return found;
}

// An allocation as the program knows it.
struct Extent {
  CUdeviceptr address = 0;
  Size size = 0;
  CUcontext context = nullptr;
  CUmemoryPool pool = nullptr;
};

}  // namespace cugate::spill
