#include "shim/base/call_barrier.hpp"

#include <tuple>

namespace cugate::base {

CallBarrier::Pass CallBarrier::try_enter() noexcept {
  if (is_closed()) return nullptr;  // so that a stream of refused calls never makes it look occupied
  if ((count_in() & closers) == 0) return Pass(this);
  leave();
  return nullptr;
}

CallBarrier::Pass CallBarrier::enter(Time deadline) noexcept {
  Pass pass = try_enter();
  const auto has_entered = [&] {
    pass = try_enter();
    if (!pass) held_a_call_ = true;
    return pass != nullptr;
  };
  if (!pass) std::ignore = wait_until(deadline, has_entered, woken_by(opened_));
  return pass;
}

}  // namespace cugate::base
