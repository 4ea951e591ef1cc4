// Which chunk is at which of the program's addresses, on all GPUs. Guarded by DeviceAccess::mutex().
#pragma once

#include <map>

#include "shim/spill/vmm.hpp"

namespace cugate::spill {

class Chunk;

class AddressMap {
 public:
  struct Entry {
    CUdeviceptr address;
    Size size;
    Chunk* chunk;
  };

  void add(const Entry& entry) { entries_[entry.address] = entry; }
  void remove(CUdeviceptr address) { entries_.erase(address); }

  // Null for any other memory.
  Chunk* at(CUdeviceptr address) const {
    const auto found = first_from(address);
    return found != entries_.end() && found->first <= address ? found->second.chunk : nullptr;
  }
  std::vector<Entry> overlapping(CUdeviceptr address, Size size) const {
    std::vector<Entry> found;
    for (auto next = first_from(address); next != entries_.end() && excess(next->first, address) < size; ++next) {
      found.push_back(next->second);
    }
    return found;
  }

 private:
  using Entries = std::map<CUdeviceptr, Entry>;

  // The first entry that ends after the address.
  Entries::const_iterator first_from(CUdeviceptr address) const {
    const auto after = entries_.upper_bound(address);
    if (after == entries_.begin()) return after;
    const auto before = std::prev(after);
    return address - before->first < before->second.size ? before : after;
  }

  Entries entries_;
};

}  // namespace cugate::spill
