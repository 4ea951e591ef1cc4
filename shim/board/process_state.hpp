// What the kernel says of a member's process. A hint that saves a wait: nothing else depends on a PID.
#pragma once

namespace cugate::board {

// Whether the process with this PID, in the caller's namespace, is stopped by a signal or a debugger. False if unknown.
bool is_stopped(int pid) noexcept;

}  // namespace cugate::board
