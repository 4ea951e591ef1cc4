// The stream captures that the program has open. The hooks report to it, and any thread may ask.
//
// Work that cugate adds to a capturing stream would end up in the program's graph, and a synchronisation would
// invalidate the capture. So any() may be true too early or too long, but is never false while a capture is open.
#pragma once

#include <atomic>
#include <mutex>
#include <thread>
#include <vector>

#include "shim/driver/declarations.hpp"

namespace cugate::contexts {

// Streams here are explicit: CU_STREAM_LEGACY or CU_STREAM_PER_THREAD, never null.
class Captures {
 public:
  // Before the driver is asked to begin one, so that any() is never late.
  void beginning(CUstream stream, CUcontext context);
  void not_begun(CUstream stream);
  // After the driver was asked to end one, which it may have done even where it gave an error.
  void ending(CUstream stream);
  // The capture that has begun on the stream fills a graphics API's commands. The driver does not report that kind.
  void goes_to_graphics(CUstream stream);
  // For good: captures can now begin and end unseen, so one always counts as open.
  void lose_track();
  void forget_stream(CUstream stream);
  void forget_context(CUcontext context);

  bool any() const { return count_.load() != 0; }
  // Without the one that lose_track() assumes.
  bool any_seen();
  // Whether work sent to the stream would be captured, or refused because of a capture, instead of run.
  bool captures(CUstream stream) const { return any() && ask_driver(stream); }
  // The same, but also true for every stream while that cannot be known. cugate adds nothing to such a stream.
  bool may_capture(CUstream stream) const { return any() && (uncertain_.load() || ask_driver(stream)); }

 private:
  struct Origin {
    CUstream stream;
    CUcontext context;
    std::thread::id thread;
    bool to_graphics = false;

    bool is(CUstream other) const;
  };

  static bool ask_driver(CUstream stream);
  // Takes the step under the mutex, and publishes the result.
  void change(auto step);
  void erase_if(auto predicate);

  std::mutex mutex_;
  std::vector<Origin> open_;
  bool lost_ = false;
  // What `open_` and `lost_` amount to, for readers without the mutex.
  std::atomic<std::size_t> count_{0};
  std::atomic<bool> uncertain_{false};
};

}  // namespace cugate::contexts
