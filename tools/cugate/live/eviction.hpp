// Has a running process give memory back.
#pragma once

#include "tools/cugate/live/who.hpp"

namespace cugate::live {

// Waits for its evictors on each GPU, and returns a line that says what they freed. Its log names `actor`. Throws
// std::runtime_error.
std::string evict(const std::vector<Place>& places, const std::string& actor);

}  // namespace cugate::live
