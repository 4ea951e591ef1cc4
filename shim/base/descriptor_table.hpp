// Threads with a descriptor table of their own.
//
// A descriptor in the program's table is never safe. It may take the number of a closed standard stream, and receive
// the program's output. Or the program closes it, opens a file of its own under that number, and receives ours.
#pragma once

#include <functional>

namespace cugate::base {

// Runs `body(0)` on a detached `cugate-files` thread that takes no signal. Its table has copies of the program's first
// `kept` descriptors, and nothing else. Where the system grants no such table, it runs `body(errno)` instead, which
// must then open nothing. `body` must not throw. Throws std::system_error if no thread can start.
void start_with_private_table(unsigned kept, std::function<void(int error)> body);

}  // namespace cugate::base
