#include "shim/base/message.hpp"

#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>

#include "shim/base/escape.hpp"
#include "shim/base/guards.hpp"

namespace cugate::base {
namespace {

constexpr std::array<int, 2> write_signals{SIGPIPE, SIGXFSZ};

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

Unobtrusive::Unobtrusive() {
  sigset_t blocked;
  sigemptyset(&blocked);
  for (const int signal : write_signals) sigaddset(&blocked, signal);
  pthread_sigmask(SIG_BLOCK, &blocked, &mask_);
  sigpending(&pending_);
}

Unobtrusive::~Unobtrusive() {
  sigset_t ours;
  sigemptyset(&ours);
  for (const int signal : write_signals) {
    if (sigismember(&pending_, signal) == 0) sigaddset(&ours, signal);
  }
  const timespec now{};
  for (std::size_t i = 0; i < write_signals.size(); ++i) sigtimedwait(&ours, nullptr, &now);
  pthread_sigmask(SIG_SETMASK, &mask_, nullptr);
}

void write_all(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(write(STDERR_FILENO, bytes.data(), bytes.size()));
    if (count <= 0) return;
    bytes.remove_prefix(static_cast<std::size_t>(count));
  }
}

}  // namespace

bool has_stderr() noexcept { return fcntl(STDERR_FILENO, F_GETFD) == 0; }

void tell_user(std::string_view message) noexcept {
  // No allocation, and one write of at most PIPE_BUF, which other writers cannot split.
  std::array<char, 4096> line{};
  std::size_t size = std::string_view("cugate: ").copy(line.data(), line.size());
  const auto put = [&](std::string_view piece) { size += piece.copy(line.data() + size, line.size() - 1 - size); };
  escape_controls(message.substr(0, line.size()), "\\x", put);
  line[size++] = '\n';
  const Unobtrusive guard;
  if (has_stderr()) write_all({line.data(), size});
}

}  // namespace cugate::base
