// The plain values that all the folders of the memory side share.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "config/settings.hpp"
#include "shim/base/clock.hpp"
#include "shim/driver/declarations.hpp"

namespace cugate {

using namespace std::chrono_literals;
using base::Duration;
using base::Time;
using Size = std::uint64_t;  // bytes

inline constexpr Size page = 2 << 20;   // in which the driver takes GPU memory
inline constexpr Size alignment = 512;  // of a small block, and of a row

// No GPU is this large. Sizes from the board and from the program are cut to it, so that no sum overflows.
inline constexpr Size largest_size = Size{1} << 52;

// A process with no work for this long is idle: the threshold may take its memory, and its neighbours may count on it.
inline constexpr Duration idle_after = 1s;

constexpr Size excess(Size amount, Size over) { return amount > over ? amount - over : 0; }

constexpr Size round_up(Size size, Size unit) { return (size + unit - 1) / unit * unit; }

struct Usage {
  Size used = 0, capacity = 0;
  Size free() const { return excess(capacity, used); }
};

// The program's call. An allocation can be made again after it has run out of memory.
using Attempt = std::function<CUresult()>;

using SharedSettings = std::shared_ptr<const config::Settings>;

}  // namespace cugate
