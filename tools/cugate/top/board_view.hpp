// The upper part of the screen: each GPU with its gauge, charts and processes.
#pragma once

#include "tools/cugate/top/entries.hpp"
#include "tools/cugate/top/screen.hpp"

namespace cugate::top {

struct Scene {
  live::Snapshot snapshot;
  History history;
  live::Duration period{};  // between the history's points
  Order order;
  std::string user;            // whose processes are listed; empty for all
  std::vector<Entry> entries;  // of `snapshot`
  std::size_t selected = 0;    // among them, if there are any
};

// The charts take the room that the rest leaves. The result is taller than `size` if even the rest does not fit.
Frame draw_gpus(const Scene& scene, Size size);

}  // namespace cugate::top
