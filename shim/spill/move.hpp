// Moves chunks one way. Their copies queue up on the link, while the host prepares the next chunk and commits the last.
// Each chunk commits by itself, so a neighbour gets the first long before the last has left.
#pragma once

#include <deque>

#include "shim/spill/chunk_store.hpp"

namespace cugate::spill {

// The stream and events of one GPU's moves. They end with their context. Guarded by DeviceAccess::mutex().
struct CopyStream {
  CUcontext context = nullptr;
  CUstream stream = nullptr;
  std::vector<CUevent> events;
};

// What the `spill` and `restore` records say.
struct MoveStats {
  Size bytes = 0, prepared = 0;
  std::size_t chunks = 0;
  Duration draining{}, creating{}, mapping{}, copying{};  // the last: waiting for the link
  std::optional<Failure> failure;                         // the first

  void add_to(log::Fields& fields) const;
};

// One thread. After a failure it starts nothing more.
class Move {
 public:
  // Halts the program. Throws Failure.
  Move(ChunkStore& store, CopyStream& copy_stream, MoveStats& stats, Duration patience);
  Move(const Move&) = delete;
  ~Move() { finish(); }

  bool can_go_on() const { return !stats_.failure && !store_.site().contexts.closing(); }
  // False if the host has no room for it.
  bool spill(Chunk& chunk);
  // False if the GPU has no room for it.
  bool restore(Chunk& chunk);
  // Commits those whose copies have ended.
  void poll();
  // Waits for the rest.
  void finish();
  // Bytes on their way.
  Size under_way() const { return under_way_; }

 private:
  struct Copy {
    Chunk* chunk;
    HostPages::Page page;            // of a spill
    std::unique_ptr<Handle> device;  // of a restore
    std::unique_ptr<Window> window;  // where the program has no address that will do
    CUevent done = nullptr;
  };

  void limit_queue();
  void await_oldest();
  void start(Copy copy);
  void enqueue(Copy& copy);
  void commit(CUresult result);
  void abandon(Copy& copy, const Failure& failure);

  ChunkStore& store_;
  CopyStream& copy_stream_;
  MoveStats& stats_;
  const Time began_ = base::now();
  const DeviceAccess::Halt halt_;
  const driver::CurrentContext current_;
  std::deque<Copy> copies_;
  Size under_way_ = 0;
};

}  // namespace cugate::spill
