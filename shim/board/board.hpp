// One GPU's board: a file that every process on the GPU maps. Any thread may call it.
//
// A member lives for as long as the kernel holds its lock on the file. The mapping keeps that lock, so this holds no
// descriptor, and a process that dies in any way gives up its slot. The file is opened on a file thread alone.
#pragma once

#include <sys/types.h>

#include <algorithm>
#include <filesystem>
#include <functional>

#include "shim/board/directory.hpp"
#include "shim/board/layout.hpp"

namespace cugate::board {

class Board {
 public:
  enum class Mode {
    look,  // map the file, which must exist
    join,  // create it if need be, and lock a free slot for as long as the mapping lives
  };

  // Throws Error.
  Board(std::filesystem::path path, Mode mode);
  ~Board();
  Board(const Board&) = delete;
  Board& operator=(const Board&) = delete;

  Layout& layout() const { return *layout_; }
  Header& header() const { return layout_->header; }
  const std::filesystem::path& path() const { return path_; }
  std::size_t extent() const { return std::min<std::size_t>(header().extent.load(), slot_count); }
  // Under Mode::join.
  std::size_t locked_slot() const { return locked_slot_; }

  // Calls visit(index, tenancy) for each slot that is present.
  template <class Visit>
  void each_member(Visit visit) const {
    for (std::size_t i = 0, end = extent(); i < end; ++i) {
      if (layout_->slots[i].present()) visit(i, layout_->slots[i].tenancy);
    }
  }

  // Asks the kernel about each member whose heartbeat is older than `quiet_since`, and vacates the dead ones' slots.
  // Returns whether there were any. Makes no system call if nobody is that quiet.
  bool reap(Time quiet_since = Time::max()) const noexcept;
  bool reap_slot(std::size_t slot) const noexcept;

  // Whether the path has been removed, or now names another file.
  bool replaced() const noexcept;

  // Gives up the file and its lock. The addresses stay valid, as private zeroes, for threads that still hold one.
  bool unmap_file() noexcept;

 private:
  void map(Mode mode);
  // Vacates those slots, of the ones that `suspect` picks, whose lock is free.
  bool reap_among(const std::function<bool(std::size_t slot)>& suspect) const noexcept;

  std::filesystem::path path_;
  Layout* layout_ = nullptr;
  std::pair<dev_t, ino_t> inode_;
  std::size_t locked_slot_ = slot_count;
};

}  // namespace cugate::board
