// One way in which a process gives memory back on one GPU. Each word of the `evict` setting has one.
//
// The eviction's own thread calls prepare() and evict(), for one evictor at a time, except that `spill_ahead` runs the
// spill inside another's evict(). The other two are called by the threads that look after the GPU's memory, also during
// an eviction, and must be quick.
#pragma once

#include <string_view>
#include "shim/base/wait.hpp"
#include "shim/ledger/units.hpp"

namespace cugate::evict {

// One run of one evictor.
struct Eviction {
  const config::ProcessSettings& settings;
  std::string_view reason;
  bool urgent;  // somebody waits, so it is worth holding a busy program's launches
  Usage gpu;
  Size wanted;
  Duration limit;                     // on each piece of code that is not cugate's
  std::function<Size()> freed;        // so far
  std::function<void()> spill_ahead;  // makes the spill now, if one was to follow
};

class Evictor {
 public:
  virtual ~Evictor() = default;

  // Whether it may have anything to work on.
  virtual bool has_work(const config::ProcessSettings& settings) const = 0;
  // Before captures are held off. It may wait until the deadline. False leaves it out of this eviction.
  virtual bool prepare(std::string_view /*reason*/, Time /*deadline*/) { return true; }
  // Takes a bounded time, and returns whether it did anything. Its caller measures what was freed.
  virtual bool evict(const Eviction& eviction) = 0;
  // Keeps up to date what it tells the neighbours. Returns how soon it needs the next call.
  virtual Duration refresh() { return base::forever; }
};

}  // namespace cugate::evict
