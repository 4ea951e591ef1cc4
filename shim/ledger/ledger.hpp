// Counts what one process holds on one GPU, by kind, keeps it within its limit, and writes the figures to its slot.
//
// An allocation takes a Hold before it goes to the driver, so racing threads and members of a group cannot pass the
// limit together. On success the Hold becomes a Charge. Any thread may call it. It never calls the driver, and takes no
// other lock under its own.
#pragma once

#include <algorithm>
#include <mutex>

#include "shim/ledger/peers.hpp"

namespace cugate::ledger {

using Kind = board::MemoryKind;

// In bytes, or 0 for none.
Size limit_of(const config::ProcessSettings& settings, Size capacity);

class Ledger {
  struct Uncharge {
    Kind kind;
    Size size;
    void operator()(Ledger* ledger) const;
  };
  struct RollBack {
    Size size;
    void operator()(Ledger* ledger) const;
  };

 public:
  // Memory that counts for as long as this lives.
  using Charge = std::unique_ptr<Ledger, Uncharge>;
  // Room under the limit for an allocation that is under way. Rolls back unless committed.
  using Hold = std::unique_ptr<Ledger, RollBack>;

  // Equal marks mean that nothing was allocated or freed between them.
  struct Mark {
    std::uint64_t changes = 0;
    Size resident = 0;  // the allocations that the driver's figure for a process includes
    bool settled = false;
    bool operator==(const Mark&) const = default;
  };

  explicit Ledger(board::Member& member) : member_(member) {}

  // Empty if `size` more would take the process, or its group, past the limit. A size of 0 always fits.
  Hold hold(Size size);
  static Charge commit(Hold hold, Kind kind, Size size);
  // For the kinds that the driver counts itself.
  void set(Kind kind, Size size) { change(count(kind), size); }
  // How much of a kind is on the host. That counts against the limit, in used(), and nowhere else.
  void set_spilled(Kind kind, Size size) { change(spilled_[static_cast<std::size_t>(kind)], size); }
  // An estimate of what larger stacks take, which is part of the untracked rest.
  void set_local(Size size) { change(local_, size); }
  void set_limit(Size limit, Size quota = 0);

  Mark mark() const;
  // Takes the driver's figure for the process, read since `before`. Returns false if that is out of date.
  bool reconcile(const Mark& before, Size figure);
  // The next figure shows what the contexts take. Until then they count as `change` more.
  void contexts_changed(Size change);
  void contexts_gone();

  Size limit() const { return limit_.load(); }
  // The user's memory_quota, which shim/admission keeps.
  Size quota() const { return quota_.load(); }
  // The lesser of the two, or 0 if there is neither.
  Size bound() const { return limit() != 0 && quota() != 0 ? std::min(limit(), quota()) : limit() + quota(); }
  // What it may still take under both, with `leeway` on top of each.
  Size room(Size leeway = 0) const;
  Size used() const { return used_.load(); }
  Size group_used() const;
  // Without the contexts and the untracked rest.
  Size allocated() const;
  Size untracked() const;
  // What it takes of the GPU itself: without managed and spilled memory.
  Size on_gpu() const;
  Size on_host() const { return member_.own_slot().mine().memory.spilled; }

  // Writes everything to the slot again.
  void publish();

 private:
  Size& count(Kind kind) { return kinds_[static_cast<std::size_t>(kind)]; }
  Size count(Kind kind) const { return kinds_[static_cast<std::size_t>(kind)]; }
  Size spilled() const;
  Size resident() const;
  void change(Size& figure, Size size);
  void settle();

  board::Member& member_;
  mutable std::mutex mutex_;
  std::array<Size, board::memory_kind_names.size()> kinds_{}, spilled_{};
  // The untracked rest is the slack that plain blocks are expected to have, and local memory, corrected by the
  // driver's last figure.
  Size slack_ = 0, local_ = 0;
  std::int64_t correction_ = 0;
  bool context_unmeasured_ = false, has_allocated_ = false;
  Size pending_ = 0, peak_ = 0;
  unsigned holds_ = 0;
  std::uint64_t changes_ = 0;
  std::atomic<Size> limit_{0}, quota_{0}, used_{0};  // written under the mutex
};

}  // namespace cugate::ledger
