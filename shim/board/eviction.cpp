#include "shim/board/eviction.hpp"

#include <thread>

namespace cugate::board {

Asking::Asking(const Board& board, std::size_t slot, Reason reason, std::uint64_t wanted) noexcept
    : board_(&board),
      slot_(slot),
      occupant_(board.layout().slots[slot].occupant.load()),
      request_(&board.layout().slots[slot].tenancy.requests[static_cast<std::size_t>(reason)]),
      freed_before_(request_->freed.load()) {
  request_->wanted = wanted;
  serial_ = ++request_->asked;
  board.layout().slots[slot].tenancy.wakeups.memory.wake();
}

Asking::State Asking::state() const noexcept {
  const Slot& slot = board_->layout().slots[slot_];
  const std::uint32_t occupant = slot.occupant.load();
  if ((occupant | 1) != (occupant_ | 1)) return State::ended;
  // Serials wrap, and somebody else may have asked since.
  if (static_cast<std::int32_t>(request_->answered.load() - serial_) >= 0) return State::answered;
  if ((occupant & 1) == 0) return State::ended;
  const bool silent =
      slot.tenancy.demand.heartbeat.load() < base::now() - silence_limit(board_->header().rules.max_wait);
  return silent ? State::stopped : State::pending;
}

std::uint64_t Asking::freed() const noexcept {
  const std::uint64_t total = request_->freed.load();
  return total - std::min(total, freed_before_);
}

Evicted evict_and_wait(const Board& board, std::size_t slot, Duration timeout) noexcept {
  const Time deadline = base::now() + timeout;
  const Asking asking(board, slot, Reason::manual, board.layout().slots[slot].tenancy.memory.used.load());
  while (asking.state() == Asking::State::pending && base::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
    board.reap_slot(slot);
  }
  const Asking::State state = asking.state();
  return {state, asking.freed()};
}

}  // namespace cugate::board
