// libcuda's side of channel groups: the ioctls that it makes as a context begins and ends. Under the driver's lock.
#pragma once

#include "tools/sim/core/driver.hpp"

namespace cugate::sim {

void open_channels(Context& context);
void close_channels(Context& context);

}  // namespace cugate::sim
