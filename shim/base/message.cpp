#include "shim/base/message.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "shim/base/escape.hpp"
#include "shim/base/guards.hpp"

namespace cugate::base {
namespace {

constexpr std::array<int, 2> write_signals{SIGPIPE, SIGXFSZ};

// This thread cannot be cancelled meanwhile, and a failed write raises neither signal. Afterwards errno, the signal
// mask and the pending signals are as they were.
void write_unobtrusively(std::string_view bytes) {
  const ErrnoKept errno_kept;
  const Uncancellable uncancellable;
  if (!has_stderr()) return;
  sigset_t ours, mask, pending;
  sigemptyset(&ours);
  for (const int signal : write_signals) sigaddset(&ours, signal);
  pthread_sigmask(SIG_BLOCK, &ours, &mask);
  sigpending(&pending);
  for (ssize_t count = 0; !bytes.empty(); bytes.remove_prefix(static_cast<std::size_t>(count))) {
    if (count = TEMP_FAILURE_RETRY(write(STDERR_FILENO, bytes.data(), bytes.size())); count <= 0) break;
  }
  for (const int signal : write_signals) {
    if (sigismember(&pending, signal) != 0) sigdelset(&ours, signal);
  }
  const timespec now{};
  for (std::size_t i = 0; i < write_signals.size(); ++i) sigtimedwait(&ours, nullptr, &now);
  pthread_sigmask(SIG_SETMASK, &mask, nullptr);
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
  write_unobtrusively({line.data(), size});
}

}  // namespace cugate::base
