#include "shim/base/descriptor_table.hpp"

#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <memory>
#include <thread>
#include <tuple>

#include "shim/base/file.hpp"
#include "shim/base/signals.hpp"

namespace cugate::base {
namespace {

// Linux 5.9 has these; the headers of glibc 2.28 do not.
constexpr long close_range_call = 436;
constexpr unsigned close_range_unshare = 2;

struct Start {
  unsigned kept;
  std::function<void(int)> body;
};

// A copy that stayed open would keep the program's pipes and sockets from closing.
void close_copies(unsigned first) {
  syscall(SYS_close, first);  // the table may be full
  std::vector<std::string> numbers;
  if (const File listing("/proc/thread-self/fd", O_RDONLY | O_DIRECTORY); listing) numbers = listing.names();
  for (const std::string& name : numbers) {
    if (const unsigned long number = std::stoul(name); number >= first) syscall(SYS_close, number);
  }
  if (!numbers.empty()) return;
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  for (rlim_t number = first; number < std::min<rlim_t>(limit.rlim_max, 1 << 20); ++number) syscall(SYS_close, number);
}

void* run_in_copy(void* argument) {
  const std::unique_ptr<Start> start(static_cast<Start*>(argument));
  close_copies(start->kept);
  start->body(0);
  return nullptr;
}

// A container may refuse unshare() and close_range(), but never clone(). A bare clone gets a copy of the table, but is
// no thread that glibc knows. So it only starts one, which shares its copy. Until it has ended, it borrows the identity
// and the stack of this thread, which sleeps as in vfork(). Returns an errno.
int hand_to_clone(std::unique_ptr<Start>& start) {
  struct Handover {
    Start* start;
    int error;
  } handover{start.get(), EAGAIN};
  const auto create_thread = [](void* argument) {
    Handover& given = *static_cast<Handover*>(argument);
    pthread_t thread{};
    given.error = pthread_create(&thread, nullptr, run_in_copy, given.start);
    return given.error == 0 ? pthread_detach(thread) : 0;
  };
  constexpr int flags = CLONE_VM | CLONE_FS | CLONE_SIGHAND | CLONE_THREAD | CLONE_SYSVSEM | CLONE_VFORK;
  alignas(16) std::array<char, 32 << 10> stack;
  if (clone(create_thread, stack.data() + stack.size(), flags, &handover) < 0) return errno;
  if (handover.error == 0) std::ignore = start.release();
  return handover.error;
}

}  // namespace

void start_with_private_table(unsigned kept, std::function<void(int)> body) {
  const SignalsBlocked blocked;
  std::thread([start = std::make_unique<Start>(Start{kept, std::move(body)})]() mutable {
    prctl(PR_SET_NAME, "cugate-files");
    // gVisor refuses a range that ends above INT_MAX.
    if (syscall(close_range_call, start->kept, INT_MAX, close_range_unshare) == 0) {
      start->body(0);
    } else if (unshare(CLONE_FILES) == 0) {
      run_in_copy(start.release());
    } else if (const int error = hand_to_clone(start)) {
      start->body(error);
    }
  }).detach();
}

}  // namespace cugate::base
