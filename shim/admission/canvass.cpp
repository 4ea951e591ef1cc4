#include "shim/admission/canvass.hpp"

namespace cugate::admission {
namespace {

constexpr Duration slow_answer = std::chrono::milliseconds(200);

}  // namespace

bool Canvass::is_awaited(const Asked& asked, Time now) const {
  if (asked.asking.state() != board::Asking::State::pending) return false;
  // A peer that waits in an allocation of its own may hold the very lock that its evictors need.
  // Spilling needs no such lock.
  const board::Memory& peer = board_->layout().slots[asked.asking.slot()].tenancy.memory;
  return peer.starved_at.load() == Time{} || peer.spillable.load() != 0 || now - asked.at < slow_answer;
}

bool Canvass::advance(Size wanted) {
  const Time now = base::now();
  if (asked_.size() < order_.size()) {
    if (asked_.empty() || answered() || now - asked_.back().at >= slow_answer) {
      asked_.push_back({board::Asking(*board_, order_[asked_.size()].slot, reason_, wanted), now});
    }
    return true;
  }
  return std::any_of(asked_.begin(), asked_.end(), [&](const Asked& asked) { return is_awaited(asked, now); });
}

Size Canvass::freed() const {
  Size sum = 0;
  for (const Asked& asked : asked_) sum += asked.asking.freed();
  return sum;
}

}  // namespace cugate::admission
