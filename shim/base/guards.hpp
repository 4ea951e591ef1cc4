// Each keeps one thing about the program's thread as it was found.
#pragma once

#include <pthread.h>

#include <cerrno>

namespace cugate::base {

class ErrnoKept {
 public:
  ErrnoKept() = default;
  ErrnoKept(const ErrnoKept&) = delete;
  ~ErrnoKept() { errno = saved_; }

 private:
  int saved_ = errno;
};

// Puts off a pthread_cancel. The library has an unwinder of its own, so glibc's would abort in its frames.
class Uncancellable {
 public:
  Uncancellable() { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &saved_); }
  Uncancellable(const Uncancellable&) = delete;
  ~Uncancellable() { pthread_setcancelstate(saved_, nullptr); }

 private:
  int saved_ = 0;
};

}  // namespace cugate::base
