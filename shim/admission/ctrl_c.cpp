#include "shim/admission/ctrl_c.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <utility>

#include "shim/base/futex.hpp"
#include "shim/base/guards.hpp"
#include "shim/base/message.hpp"

// Null unless the program is Python. None of them needs the GIL, which a waiter must not ask for: the thread that has
// it may want a lock that the waiter's caller holds. They are weak since dlsym() would wait for the loader's lock.
// NOLINTBEGIN(readability-identifier-naming,bugprone-reserved-identifier)
extern "C" {
[[gnu::weak]] int Py_IsInitialized();
[[gnu::weak]] void* PyGILState_GetThisThreadState();
[[gnu::weak]] void PyErr_SetInterrupt();
[[gnu::weak]] int _PyOS_InterruptOccurred(void* thread_state);  // exported up to Python 3.12
}
// NOLINTEND(readability-identifier-naming,bugprone-reserved-identifier)

namespace cugate::admission {
namespace {

// None guards other data. The signal handler uses the first two.
constinit std::atomic<Time> interrupted_at{Time::min()};
constinit std::atomic<void (*)(int)> pythons_handler{nullptr};
constinit std::atomic<unsigned> chains{0};
constinit std::atomic<bool> told{false};

bool is_python() { return Py_IsInitialized != nullptr && Py_IsInitialized() != 0; }
bool is_pythons_main_thread() { return is_python() && syscall(SYS_gettid) == getpid(); }

void note_sigint(int number) {
  interrupted_at = base::now();
  pythons_handler.load()(number);
}

// Each leaves alone a handler that is not the kind it expects, such as one that the program has set meanwhile.
void chain_handler() {
  struct sigaction action {};
  sigaction(SIGINT, nullptr, &action);
  const bool is_plain =
      (action.sa_flags & SA_SIGINFO) == 0 && action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN;
  if (!is_plain || action.sa_handler == note_sigint) return;
  pythons_handler = std::exchange(action.sa_handler, note_sigint);
  sigaction(SIGINT, &action, nullptr);
}

void unchain_handler() {
  struct sigaction action {};
  sigaction(SIGINT, nullptr, &action);
  if (std::exchange(action.sa_handler, pythons_handler.load()) == note_sigint) sigaction(SIGINT, &action, nullptr);
}

// The kernel gives a process's signal to its main thread if it can. Every other signal waits for the end of this sleep,
// or goes to another thread, so only SIGINT can cut it short. Raw calls, which are no cancellation points.
bool sleep_until_sigint(Duration time) {
  const base::ErrnoKept errno_kept;
  std::uint64_t mask = 0;
  syscall(SYS_rt_sigprocmask, SIG_BLOCK, nullptr, &mask, sizeof mask);
  mask |= ~(std::uint64_t{1} << (SIGINT - 1));
  timespec limit{0, std::chrono::nanoseconds(time).count()};
  return syscall(SYS_ppoll, nullptr, 0, &limit, &mask, sizeof mask) != 0 && errno == EINTR;
}

}  // namespace

CtrlC::~CtrlC() {
  if (chained_ && --chains == 0) unchain_handler();
}

bool CtrlC::pressed() {
  if (pressed_ || base::now() - began_ < 500ms || !is_python()) return pressed_;
  const bool is_main = is_pythons_main_thread();
  if (!is_main && !on_any_thread_) return false;
  if (!is_main && !std::exchange(chained_, true)) ++chains;
  // At each look, since another thread's wait may just have ended.
  if (!is_main) chain_handler();
  if (!is_main || _PyOS_InterruptOccurred == nullptr) {
    // It also counts for the next wait, since PyTorch asks again before it returns to Python.
    pressed_ = interrupted_at.load() > began_ - 750ms;
  } else {
    void* thread_state = PyGILState_GetThisThreadState();
    pressed_ = thread_state != nullptr && _PyOS_InterruptOccurred(thread_state) != 0;
    if (pressed_) PyErr_SetInterrupt();  // looking has cleared the flag
  }
  // An extension raises the failed call's error before Python looks at the signal, so that is what the user sees.
  if (pressed_ && !told.exchange(true))
    base::tell_user("Ctrl-C has ended the wait for GPU memory; an out-of-memory error may follow from that");
  return pressed_;
}

void CtrlC::sleep(Time quiet_since) {
  const Duration time = std::clamp<Duration>((base::now() - quiet_since) / 64, 100us, 20ms);
  if (_PyOS_InterruptOccurred != nullptr || !is_pythons_main_thread()) return base::sleep(time);
  // Later versions hide the flag. This misses a signal that comes between two sleeps.
  if (sleep_until_sigint(time)) interrupted_at = base::now();
}

std::unique_lock<std::mutex> lock_unless_interrupted(std::mutex& mutex) {
  std::unique_lock lock(mutex, std::defer_lock);
  const Time began = base::now();
  for (CtrlC ctrl_c; !lock.try_lock() && !ctrl_c.pressed();) ctrl_c.sleep(began);
  return lock;
}

}  // namespace cugate::admission
