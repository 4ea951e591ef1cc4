// memory_reserve: the wait in the queue before a process's first context on a GPU, and its claim from then on.
// The processes of one `cugate run` share a reserve that its flag gave: the first waits for it, and the others join.
//
// The thread that creates a context calls claim() and arrived(), one thread at a time. Any thread may call publish().
// `mutex_` guards the two members after it, and no other lock is taken under it.
#pragma once

#include "shim/admission/memory_queue.hpp"

namespace cugate::admission {

class Reserve {
 public:
  Reserve(ledger::OwnGpu& gpu, MemoryQueue& queue) : gpu_(gpu), queue_(queue) {}

  // Waits, for as long as it takes, until `size` can be claimed. Later calls return at once. False after Ctrl-C, and
  // after a message if it could never fit the GPU, the quota or `limit`, which is 0 for none.
  bool claim(Size size, Size limit);
  // The context has been created, or has failed to be: the next reserve may be granted.
  void arrived() { become(size_, board::Grant::held); }
  // Writes everything to the slot again.
  void publish();

 private:
  bool wait(Size size);
  bool breaks_circle(const Look& look);
  void become(Size size, board::Grant grant);

  ledger::OwnGpu& gpu_;
  MemoryQueue& queue_;
  bool granted_ = false;
  std::atomic<std::uint64_t> owner_{0};  // set before the size, which `mutex_` publishes
  std::mutex mutex_;
  Size size_ = 0;
  board::Grant grant_ = board::Grant::queued;
};

}  // namespace cugate::admission
