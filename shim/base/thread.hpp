// cugate's own threads inside the program.
#pragma once

#include <functional>

namespace cugate::base {

// Runs `body` on a detached thread that takes no signal and whose sleeps end on time. It runs on through the exit
// handlers, so what it uses must never be destroyed. An exception ends that thread alone. Throws std::system_error.
void start_thread(const char* name, std::function<void()> body);

}  // namespace cugate::base
