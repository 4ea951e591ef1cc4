// Whether the program can still replay work that it has captured. Thread-safe.
//
// A captured kernel keeps the addresses that it was given, also of blocks that the program's allocator has since put
// back in its cache. That work can be cloned, nested and copied into an executable graph, and cugate does not follow
// it: from the end of a capture, it may be in any graph until none is left.
#pragma once

#include <mutex>
#include <unordered_map>
#include <unordered_set>

#include "shim/driver/declarations.hpp"

namespace cugate::contexts {

// Each call follows a call of the driver's that has succeeded. A handle can be listed twice, since the driver may give
// it to another thread before its destruction is reported here.
class LiveGraphs {
 public:
  // `into` is the graph that the program has supplied, or null.
  void capture_began(CUstream stream, CUgraph into);
  void capture_ended(CUstream stream, CUgraph graph);

  void created(CUgraph graph);
  void destroyed(CUgraph graph);
  void created(CUgraphExec exec, CUcontext context);
  void destroyed(CUgraphExec exec);
  // Its executable graphs go with it.
  void forget_context(CUcontext context);

  // For good: the program may have captured work where cugate cannot see it.
  void lose_track();

  bool any_captured() const;

 private:
  void forget_captures_if_empty();

  mutable std::mutex mutex_;  // for all below; no other lock is taken under it
  std::unordered_multiset<CUgraph> graphs_;
  std::unordered_multimap<CUgraphExec, CUcontext> executables_;
  // Of open captures. Such a graph is listed already, or is the body of a node in one that is.
  std::unordered_map<CUstream, CUgraph> supplied_;
  bool captured_ = false, lost_ = false;
};

}  // namespace cugate::contexts
