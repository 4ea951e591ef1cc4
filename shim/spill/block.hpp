// Memory that can be spilled, as it stands in the allocation table: either a range of addresses backed by chunks, or
// one chunk that the program maps itself. From enlist() on, it is used and destroyed only under DeviceAccess::mutex().
#pragma once

#include <algorithm>
#include <list>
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
    range_.emplace(size);
    for (Size offset = 0; offset < size; offset += store.usual_chunk()) {
      Chunk& chunk =
          chunks_.emplace_back(store.pages(), kind, std::min(store.usual_chunk(), size - offset), properties);
      must(driver::cuda().cuMemMap(address() + offset, chunk.size(), 0, chunk.handle().get(), 0), "cuMemMap");
      chunk.mapped(address() + offset, chunk.size(), 0);
    }
    grant(full_access(properties.location.id));
  }

  void enlist(ChunkStore& store, ledger::Ledger::Charge taken) {
    charge = std::move(taken);
    for (Chunk& chunk : chunks_) chunk.enlist([&store](Chunk& changed, bool lives) { store.classify(changed, lives); });
  }

  // Of a plain block. Throws Failure.
  void grant(const CUmemAccessDesc& access) {
    for (Chunk& chunk : chunks_) chunk.settle();
    must(driver::cuda().cuMemSetAccess(address(), size(), &access, 1), "cuMemSetAccess");
    CUdeviceptr next = address();
    for (Chunk& chunk : chunks_) chunk.granted(std::exchange(next, next + chunk.size()), access);
  }

  // These two of a plain block.
  CUdeviceptr address() const { return range_->address(); }
  Size size() const { return range_->size(); }
  std::list<Chunk>& chunks() { return chunks_; }

  // The size that the program asked for, while it holds the block as one plain allocation. Otherwise 0.
  Size requested = 0;

 private:
  std::optional<Reservation> range_;  // outlives the chunks that are mapped in it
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

// Makes a call that the driver judges by what is mapped at these chunks' addresses.
inline CUresult on_settled(const std::vector<MappedChunk>& chunks, const Attempt& attempt) {
  try {
    for (const MappedChunk& each : chunks) each.chunk->settle();
  } catch (const Failure& failure) {
    return failure.result;
  }
  return attempt();
}

inline constexpr const char* peer_cannot_reach = "a peer cannot reach a spillable allocation";

// An allocation as the program knows it.
struct Extent {
  CUdeviceptr address = 0;
  Size size = 0;
  CUcontext context = nullptr;
  CUmemoryPool pool = nullptr;
};

}  // namespace cugate::spill
