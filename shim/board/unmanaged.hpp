// The one definition of unmanaged memory, for the library and the command alike. A pure function.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>

namespace cugate::board {

// The part of a GPU's `used` bytes that no member of its board accounts for: programs without cugate, and the driver.
// `bytes_of` gives what one member holds.
template <class Members, class BytesOf>
std::uint64_t unmanaged_memory(std::uint64_t used, const Members& members, BytesOf bytes_of) {
  for (const auto& member : members) used -= std::min<std::uint64_t>(used, std::invoke(bytes_of, member));
  return used;
}

}  // namespace cugate::board
