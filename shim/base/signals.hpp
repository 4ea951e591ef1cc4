// Keeps the program's signals away from cugate's threads.
#pragma once

#include <pthread.h>

#include <csignal>
#include <initializer_list>

namespace cugate::base {

// A new thread inherits its creator's mask, so blocking around its creation leaves no moment at which it could take a
// signal.
class SignalsBlocked {
 public:
  SignalsBlocked() {
    sigset_t all;
    sigfillset(&all);
    // A fault goes to the thread that caused it, and would bypass the program's handler if blocked.
    for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) sigdelset(&all, fault);
    pthread_sigmask(SIG_SETMASK, &all, &previous_);
  }
  SignalsBlocked(const SignalsBlocked&) = delete;
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &previous_, nullptr); }

 private:
  sigset_t previous_{};
};

}  // namespace cugate::base
