// Writing from inside someone else's program.
#pragma once

#include <csignal>
#include <string_view>

#include "shim/log/guards.hpp"

namespace cugate::log {

// While it lives, this thread cannot be cancelled and its failed writes raise no SIGPIPE or SIGXFSZ. Afterwards errno,
// the signal mask and the pending signals are as they were.
class Unobtrusive {
 public:
  Unobtrusive();
  ~Unobtrusive();
  Unobtrusive(const Unobtrusive&) = delete;
  Unobtrusive& operator=(const Unobtrusive&) = delete;

 private:
  ErrnoKept errno_kept_;
  Uncancellable uncancellable_;
  sigset_t mask_{};
  sigset_t pending_{};
};

// 0, or the errno that stopped it.
int write_all(int descriptor, std::string_view bytes);

}  // namespace cugate::log
