// The chunks of one GPU, by where they are. Guarded by Traffic::mutex(), except where a comment says "any thread".
#pragma once

#include <set>
#include <unordered_map>

#include "shim/memory/manager.hpp"
#include "shim/memory/spill/atlas.hpp"
#include "shim/memory/spill/chunk.hpp"
#include "shim/memory/spill/policy.hpp"
#include "shim/memory/spill/traffic.hpp"

namespace cugate::memory::spill {

// What a process's GPUs have in common.
struct Common {
  Traffic traffic;
  Atlas atlas;
  HostTally on_host{0};
  bool all_pinned = false;  // the program can reach the GPU unseen; guarded by Traffic::mutex()
};

class Store {
 public:
  Store(Common& common, Manager::Parts parts)
      : common_(common),
        parts_(std::move(parts)),
        pages_(site().device.ordinal, common.on_host),
        complaints_(site().log) {}

  // Any thread.
  const Manager::Parts& parts() const { return parts_; }
  const Site& site() const { return parts_.site; }
  Traffic& traffic() const { return common_.traffic; }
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
  void complain(const std::string& about, const Refusal& refusal);
  void warn(const std::string& message) { complaints_.add(message); }

  Atlas& atlas() const { return common_.atlas; }
  // After any change to the chunk.
  void file(Chunk& chunk);
  void remove(Chunk& chunk);
  // After `all_pinned` has been set.
  void refile_all();

  // Those to spill for `wanted` bytes, of the ones smaller than `below`.
  std::vector<Chunk*> choose_to_spill(Size wanted, Size below = largest_size) const;
  // The largest first.
  std::vector<Chunk*> spilled_chunks() const;
  // Throws Refusal.
  void settle_one();

 private:
  // The largest first, and then the oldest.
  using Key = std::pair<std::int64_t, std::uint64_t>;
  struct Shelf {
    std::map<Key, Chunk*> chunks;
    std::atomic<Size> bytes{0};

    // Returns the change in bytes, modulo 2^64.
    Size put(const Key& key, Chunk& chunk, bool present);
  };

  void shelve(Chunk& chunk, bool present);

  Common& common_;
  const Manager::Parts parts_;
  HostPages pages_;
  Complaints complaints_;
  std::unordered_map<const Chunk*, std::uint64_t> serials_;
  std::uint64_t last_serial_ = 0;
  Shelf movable_, spilled_, unsettled_;
  std::map<Kind, Size> spilled_by_kind_;
  std::atomic<Size> smallest_spilled_{0};
  std::atomic<bool> settled_{true};
  bool flagged_ = false;
};

}  // namespace cugate::memory::spill
