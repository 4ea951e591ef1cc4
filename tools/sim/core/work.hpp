// The kinds of work that a stream queues and a graph node holds.
//
// The first of these words in a kernel's name says what it does. Its parameters are in brackets.
//
// - `spin` [nanoseconds (64 bits)] takes that much GPU time, and no CPU
// - `await` [pointer to 32 bits] runs until they are not 0
// - `occupy` [two pointers to 32 bits] is an `await` that stores 1 at the second as it begins
// - `signal` [pointer to 32 bits] stores 1
// - `add` [pointer, count (32 bits), value (32 bits)] adds the value to each 32-bit word
// - `probe` [pointer to four 64-bit words, nanoseconds (64 bits)] runs for that much wall time, and stores what it saw
// - `nonzero` [pointer, bytes (64 bits), pointer to 32 bits] stores 1 there if any of the bytes is not 0
// - any other kernel ends at once
//
// - A pointer must be one that the GPU can reach: device memory, or host memory that is pinned or registered. Any other
//   gives the context a sticky `CUDA_ERROR_ILLEGAL_ADDRESS`.
// - A launch allocates nothing once its queue has grown. It makes a system call only after 10 ms without work, or when
//   it finds the driver's lock held for long.
#pragma once

#include <functional>
#include <variant>

#include "tools/sim/core/driver.hpp"

namespace cugate::sim {

struct Event;
struct Graph;
struct GraphBlock;
class SharedEvent;

constexpr int greatest_priority = -5;

// What a kernel does. Its name decides.
enum class Behaviour { nothing, spin, await, occupy, signal, add, probe, nonzero };

using Arguments = std::array<uint64_t, 3>;

// A CUfunction, or without a context a CUkernel.
struct Function : Object {
  std::string name;
  Behaviour behaviour = Behaviour::nothing;
  const void* module = nullptr;
  bool loaded = false;
  Arguments legacy_arguments{};
  std::unordered_map<Context*, std::shared_ptr<Function>> instances;  // Of a CUkernel.
};

struct Kernel {
  std::shared_ptr<Function> function;
  std::array<unsigned, 7> shape;  // Grid, block and shared memory.
  Arguments arguments;
  std::optional<int> priority;
  bool cooperative;
  bool programmatic;
  bool device_updatable;
};

struct Copy {
  CUDA_MEMCPY3D shape;
  std::shared_ptr<std::vector<char>> staged;  // Pageable source bytes, taken when the call was made.
};

using Fill = CUDA_MEMSET_NODE_PARAMS;
using MemoryOperation = CUstreamBatchMemOpParams;

struct HostCall {
  CUhostFn function;
  void* data;
};

// A place in a stream, or among the records of an inter-process event. As work, it waits until that place is passed.
struct Mark {
  std::shared_ptr<Stream> stream;
  uint64_t position = 0;
  std::shared_ptr<SharedEvent> shared;

  bool passed() const;
};

struct Record {
  std::shared_ptr<Event> event;
};

// The driver's own bookkeeping, done in stream order and under the lock.
using Chore = std::function<void()>;

// These exist in graphs alone, and become the kinds above when they are launched.
struct EventWait {
  std::shared_ptr<Event> event;
};
struct Batch {
  std::vector<MemoryOperation> operations;
};
struct Child {
  std::shared_ptr<Graph> graph;
};
struct Allocate {
  std::shared_ptr<GraphBlock> block;
};
struct Free {
  std::shared_ptr<GraphBlock> block;
};

using Work = std::variant<std::monostate, Kernel, Copy, Fill, MemoryOperation, HostCall, Mark, Record, Chore, EventWait,
                          Batch, Child, Allocate, Free>;

template <class Launch>
std::array<unsigned, 7> shape_of(const Launch& l) {
  return {l.gridDimX, l.gridDimY, l.gridDimZ, l.blockDimX, l.blockDimY, l.blockDimZ, l.sharedMemBytes};
}

// Checks a launch, and copies the arguments that the kernel's behaviour reads.
Kernel make_kernel(const void* function, Context& context, const std::array<unsigned, 7>& shape, void** parameters,
                   void** extra);
std::shared_ptr<Function> instance_in(Function& kernel, Context& context);

Copy make_copy(const CUDA_MEMCPY3D& shape);
Fill make_fill(const Fill& fill);
MemoryOperation make_operation(const MemoryOperation& operation);

Nanos duration_of(const Copy& copy);

// These are the GPU's side. They return false, or fault the context, where the memory is not there.
bool perform(const Copy& copy);
bool perform(const Fill& fill);
bool is_wait(const MemoryOperation& operation);
bool try_perform(const MemoryOperation& operation, Context& context);

}  // namespace cugate::sim
