// The bookkeeping of a stream-ordered allocator: segments, cut into ranges that are lent or free. Not thread-safe.
//
// A freed range is *fenced* until its stream has reached the free. Only that stream may have it meanwhile.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>

#include "shim/ledger/policy.hpp"

namespace cugate::spill {

class Ranges {
 public:
  using Address = std::uint64_t;
  struct Fence {
    std::uint64_t stream = 0;
    std::shared_ptr<void> event;  // null: no fence
  };
  struct Lent {
    Address address;
    Size size;  // as asked for
  };

  void add_segment(Address address, Size size);
  // From the smallest free range that the stream may have.
  std::optional<Address> lend(Size size, std::uint64_t stream);
  // The address must be that of a lent range.
  void take_back(Address address, Fence fence);
  // Removes the fences that have been passed. Returns whether a free range still has one.
  bool lift_fences(const std::function<bool(const Fence&)>& is_passed);
  // Removes segments that are wholly free and unfenced, while more than `keep` is reserved. Returns their addresses.
  std::vector<Address> trim(Size keep);

  // The lent range that holds the address.
  std::optional<Lent> find(Address address) const;
  const std::map<Address, Size>& segments() const { return segments_; }
  Size reserved() const { return reserved_; }
  Size used() const { return used_; }

 private:
  struct Range {
    Size size;
    Address segment;
    Size lent = 0;  // as asked for; 0 if it is free
    Fence fence;
  };
  using Position = std::map<Address, Range>::iterator;

  void make_free(Position range);

  std::map<Address, Range> ranges_;
  std::set<std::pair<Size, Address>> free_;
  std::map<Address, Size> segments_;
  Size reserved_ = 0, used_ = 0;
};

}  // namespace cugate::spill
