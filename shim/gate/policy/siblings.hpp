// What this process's job is doing on the machine's other GPUs. One thread.
#pragma once

#include <list>

#include "shim/board/member.hpp"

namespace cugate::gate {

class Siblings {
 public:
  // Maps the directory's other boards, and notes whether the job is on any.
  void survey(const board::OwnSlot& own_slot);
  bool any() const { return any_; }
  bool hold_a_permit(const board::OwnSlot& own_slot) const;

 private:
  bool any_sibling(const board::OwnSlot& own_slot, auto predicate) const;

  std::list<board::Board> boards_;
  bool any_ = false;
};

}  // namespace cugate::gate
