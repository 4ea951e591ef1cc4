// Each puts something right at the end of a scope, such as a thing about the program's thread that must stay as found.
#pragma once

#include <pthread.h>

#include <cerrno>
#include <functional>
#include <utility>

namespace cugate::base {

class OnExit {
 public:
  explicit OnExit(std::function<void()> action) : action_(std::move(action)) {}
  OnExit(const OnExit&) = delete;
  ~OnExit() { action_(); }

 private:
  std::function<void()> action_;
};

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
