// This process's place on one GPU's board.
//
// An OwnSlot is one slot of one file. If that file is removed or replaced, the Member takes a slot on the new one. Old
// slots are never destroyed, so a thread that still holds one writes to it harmlessly. Any thread may use either class,
// but only the gate's watcher rejoins.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "shim/board/board.hpp"

namespace cugate::board {

// One slot of one board file. It never moves, and its addresses stay valid while its Member lives.
class OwnSlot {
 public:
  // Fills in the slot before anyone can see it. `first` says that no living process is on the board; two that
  // join together may both be told so.
  using Prepare = std::function<void(OwnSlot& slot, bool first)>;

  OwnSlot(const std::filesystem::path& path, const Prepare& prepare);

  const Board& board() const { return board_; }
  Layout& layout() const { return board_.layout(); }
  Header& header() const { return board_.header(); }
  std::size_t index() const { return board_.locked_slot(); }
  Tenancy& mine() const { return layout().slots[index()].tenancy; }
  // Whether that process's PID means the same to this one.
  bool shares_pids(const Tenancy& other) const {
    return other.identity.pid_namespace.load() == mine().identity.pid_namespace.load();
  }

  // Others stop counting this process. The slot stays locked, so the GPU can go on reading its pause word.
  void vacate() const noexcept;
  // For a vacated slot: lets go of the board's file. Returns whether it did.
  bool release_file() noexcept;

 private:
  Board board_;
};

class Member {
 public:
  // Throws Error.
  Member(const std::filesystem::path& path, OwnSlot::Prepare prepare);

  // Any thread. The answer changes when the board's file is replaced, so take it afresh for each job, and
  // write whatever must stand in the slot again on every tick.
  OwnSlot& own_slot() const { return *current_.load(); }

  // Takes a slot on the file that now has the board's name, creating it if need be. One thread at a time. Throws Error.
  void rejoin();
  // Queued work still reads the pause words of earlier slots, which a late writer may have closed. After a while
  // this lets go of their files, whose memory returns when the last process has done so. The same thread.
  void open_earlier_slots() noexcept;

 private:
  OwnSlot::Prepare prepare_;
  std::vector<std::unique_ptr<OwnSlot>> slots_;  // kept for good: other threads know a slot by its address
  std::size_t released_ = 0;                     // how many of those, from the first, no longer map their file
  Time rejoined_at_{};
  std::atomic<OwnSlot*> current_{nullptr};
};

}  // namespace cugate::board
