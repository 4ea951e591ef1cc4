// The eviction callbacks that the program and its plug-ins have registered. Any thread may call these, even before
// cugate has started. A callback has at most one call under way on each GPU, and none starts after it has been removed.
// No other lock is taken under the registry's, and no callback runs under it.
#pragma once

#include <cugate/cugate.h>

#include <optional>
#include <string>
#include <vector>

#include "shim/base/clock.hpp"
#include "shim/log/log.hpp"

namespace cugate::evict {

int add_evictor(cugate_evictor evictor, void* user) noexcept;
void remove_evictor(int id) noexcept;

// In the order that they were added.
std::vector<int> evictor_ids();
bool has_evictors();

struct Callback {
  cugate_evictor function;
  void* user;
};

// Nothing if the evictor has been removed, or its last call for this device has not returned. Until `deadline`,
// removing it waits for end_call().
std::optional<Callback> begin_call(int id, int device, base::Time deadline);
void end_call(int id, int device);

// Each registers its evictors as it loads. One that does not load costs a warning.
void load_plugins(const std::vector<std::string>& paths, log::Log& log);

}  // namespace cugate::evict
