#include "shim/gate/policy/siblings.hpp"

#include "shim/board/decision_store.hpp"

namespace cugate::gate {

bool Siblings::any_sibling(const board::OwnSlot& own_slot, auto predicate) const {
  const std::uint64_t job = own_slot.mine().demand.job.load();
  bool found = false;
  for (const board::Board& board : boards_) {
    board.each_member([&](std::size_t slot, const board::Tenancy& member) {
      found = found || (member.demand.job.load() == job && predicate(board, slot, member));
    });
  }
  return found;
}

void Siblings::survey(const board::OwnSlot& own_slot) {
  boards_.remove_if([](const board::Board& board) { return board.replaced(); });
  for (const auto& path : board::list_boards(own_slot.board().path().parent_path())) {
    const auto is_it = [&](const board::Board& board) { return board.path() == path; };
    if (is_it(own_slot.board()) || std::any_of(boards_.begin(), boards_.end(), is_it)) continue;
    try {
      boards_.emplace_back(path, board::Board::Mode::look);
    } catch (const board::Error&) {
      continue;  // the job cannot be on a board that this process cannot read
    }
  }
  any_ = any_sibling(own_slot, [](auto&&...) { return true; });
}

bool Siblings::hold_a_permit(const board::OwnSlot& own_slot) const {
  const base::Time heard_since = base::now() - board::silence_limit({});
  return any_ && any_sibling(own_slot, [&](const board::Board& board, std::size_t slot, const board::Tenancy& member) {
           return member.demand.heartbeat.load() >= heard_since &&
                  read_turn(board.layout(), slot).turn.status == board::Status::holding;
         });
}

}  // namespace cugate::gate
