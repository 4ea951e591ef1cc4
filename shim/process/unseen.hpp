// What happens once the program is known to use the GPU in a way that cugate cannot follow. cugate says so once, and
// never again moves the process's memory or empties its frameworks' caches. None of this is undone. Thread-safe.
#pragma once

#include <string_view>

namespace cugate::process {

enum class Unseen {
  // Kernels, copies or allocations. The calls that cugate does see are managed as before.
  work,
  // Perhaps a capture, an edit of a graph, or the end of a stream or context. Then cugate's own events, pause points
  // and copies of graphs could break the program, so it stops gating and evicting too.
  state,
};

// `what` says what the program is about to do. Returns false under CUGATE_STRICT, where the caller must refuse it and
// nothing else changes. It can wait for spilled memory to return, so call it outside Spill::Use.
bool allow_unseen(Unseen kind, std::string_view what) noexcept;

// After start(): tells the new process of what was allowed before it, or in its parent.
void apply_unseen();

}  // namespace cugate::process
