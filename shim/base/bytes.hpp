// A size in bytes, and how a message shows one.
#pragma once

#include <compare>
#include <cstdint>
#include <string>

namespace cugate::base {

struct Bytes {
  std::uint64_t count = 0;
  auto operator<=>(const Bytes&) const = default;  // NOLINT(modernize-use-nullptr): the 0 is the compiler's own
};

// For people, rounded to about three digits: "512 MiB", "1.5 GiB".
std::string to_text(Bytes size);

}  // namespace cugate::base
