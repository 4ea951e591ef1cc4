// The file through which processes share the simulated GPUs. It has no lock, since any of them can be stopped or
// killed at any instruction. Every atomic is sequentially consistent: nothing here is hot enough to earn less.
#pragma once

#include <atomic>

#include "tools/sim/common/environment.hpp"

namespace cugate::sim {

constexpr uint32_t max_members = 1023;

// One process's use of one GPU. Times are nanoseconds.
struct Use {
  std::atomic<uint64_t> memory;
  std::atomic<uint32_t> contexts;
  std::atomic<uint64_t> slice;         // Microseconds, or 0 for libcuda's value.
  std::atomic<int64_t> busy_at;        // When it last had a kernel to run, or 0 if it has none.
  std::atomic<int64_t> waiting_since;  // Or 0. Cleared by whoever grants the turn.
  std::atomic<int64_t> granted;        // The start of a turn that it has not yet seen, or 0. Written after these two:
  std::atomic<int64_t> granted_end;
  std::atomic<bool> interrupted;     // Another process had the GPU before that turn.
  std::atomic<int64_t> extended_to;  // Until when it ran on past a turn's end, as told by whoever came next.
};

struct Turns {
  std::atomic<uint64_t> word;        // See core/turn.hpp.
  std::atomic<uint32_t> last_owner;  // Its index plus 1, or 0.
};

// NVML's samples of who used a GPU. Each is its period's number above the PID of the last process to run in it.
constexpr Nanos sample_period = 200ms;
constexpr int kept_samples = 32;

struct Member {
  std::atomic<uint32_t> bell;  // The futex on which its engine sleeps.
  std::atomic<uint32_t> pid;
  Use gpus[max_gpus];
};

// All zeros is a valid, empty machine.
struct Shared {
  std::atomic<uint32_t> members_ever;
  std::atomic<uint64_t> allocations;  // Bumped by each one, so that two cannot both take the last bytes.
  Turns turns[max_gpus];
  std::atomic<uint64_t> samples[max_gpus][kept_samples];
  Member members[max_members];
};

struct User {
  uint32_t pid;
  uint64_t memory;
};

struct Sample {
  uint32_t pid;
  Nanos time;
};

// Thread-safe once joined. It keeps no descriptor open, and is never unmapped.
class Machine {
 public:
  // Both return false after a line on stderr.
  bool open();
  bool join();

  const Environment& environment() const { return environment_; }
  Shared& shared() const { return *shared_; }
  uint32_t index() const { return index_; }
  Member& self() const { return shared_->members[index_]; }

  // The living processes that have a context or memory on a GPU.
  std::vector<User> users(int gpu) const;
  uint64_t used(int gpu) const;
  bool charge(int gpu, uint64_t bytes) const;
  void refund(int gpu, uint64_t bytes) const { self().gpus[gpu].memory -= bytes; }

  void note_work(int gpu, Nanos time) const;
  // Those of the recent periods that are over and had work, newest first.
  std::vector<Sample> samples(int gpu) const;

  // Adds to a file in the machine's directory, in one write.
  void append(const char* file, std::string_view text) const;

 private:
  bool complain(const char* action) const;
  bool fits(int gpu, uint64_t bytes) const;

  Environment environment_;
  std::string path_;
  Shared* shared_ = nullptr;
  uint32_t index_ = 0;
};

// Closes a descriptor at the end of a scope.
class Descriptor {
 public:
  explicit Descriptor(int fd) : fd_(fd) {}
  Descriptor(const Descriptor&) = delete;
  ~Descriptor();
  operator int() const { return fd_; }

 private:
  int fd_;
};

}  // namespace cugate::sim
