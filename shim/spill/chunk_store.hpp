// The chunks of one GPU, by where they are. Guarded by DeviceAccess::mutex(), except where a comment says "any thread".
#pragma once

#include <set>
#include <unordered_map>

#include "shim/allocate/allocator.hpp"
#include "shim/spill/address_map.hpp"
#include "shim/spill/chunk.hpp"
#include "shim/spill/device_access.hpp"
#include "shim/spill/policy.hpp"

namespace cugate::spill {

// What a process's GPUs have in common.
struct Common {
  DeviceAccess device_access;
  AddressMap address_map;
  HostBytes on_host{0};
  bool all_pinned = false;  // the program can reach the GPU unseen; guarded by DeviceAccess::mutex()
};

class ChunkStore {
 public:
  ChunkStore(Common& common, allocate::Allocator::Parts parts)
      : common_(common),
        parts_(std::move(parts)),
        pages_(site().device.ordinal, common.on_host),
        warnings_(site().log) {}

  // Any thread.
  const allocate::Allocator::Parts& parts() const { return parts_; }
  const ledger::Site& site() const { return parts_.site; }
  DeviceAccess& device_access() const { return common_.device_access; }
  HostPages& pages() { return pages_; }
  Size movable() const { return movable_.bytes.load(); }
  Size spilled() const { return spilled_.bytes.load(); }
  Size smallest_spilled() const { return smallest_spilled_.load(); }
  bool is_settled() const { return settled_.load(); }
  // What it could give a neighbour now.
  Size spillable() const;
  // Writes the figures to the slot.
  void publish() const;
  // One warning for each kind of failure.
  void warn(const std::string& about, const Failure& failure);
  void warn(const std::string& message) { warnings_.add(message); }

  AddressMap& address_map() const { return common_.address_map; }
  // After any change to the chunk.
  void file(Chunk& chunk);
  void remove(Chunk& chunk);
  // After `all_pinned` has been set.
  void refile_all();

  // Those to spill for `wanted` bytes, of the ones smaller than `below`.
  std::vector<Chunk*> choose_to_spill(Size wanted, Size below = largest_size) const;
  // The largest first.
  std::vector<Chunk*> spilled_chunks() const;
  // Throws Failure.
  void settle_one();

 private:
  // The largest first, and then the oldest.
  using Key = std::pair<std::int64_t, std::uint64_t>;
  struct ChunkSet {
    std::map<Key, Chunk*> chunks;
    std::atomic<Size> bytes{0};

    // Returns the change in bytes, modulo 2^64.
    Size put(const Key& key, Chunk& chunk, bool present);
  };

  void classify(Chunk& chunk, bool present);

  Common& common_;
  const allocate::Allocator::Parts parts_;
  HostPages pages_;
  evict::Warnings warnings_;
  std::unordered_map<const Chunk*, std::uint64_t> serials_;
  std::uint64_t last_serial_ = 0;
  ChunkSet movable_, spilled_, unsettled_;
  std::map<ledger::Kind, Size> spilled_by_kind_;
  std::atomic<Size> smallest_spilled_{0};
  std::atomic<bool> settled_{true};
  bool flagged_ = false;
};

}  // namespace cugate::spill
