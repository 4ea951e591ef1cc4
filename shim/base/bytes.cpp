#include "shim/base/bytes.hpp"

#include <fmt/format.h>

#include <array>

namespace cugate::base {

std::string to_text(Bytes size) {
  static constexpr std::array units{"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  std::size_t unit = 0;
  auto value = static_cast<double>(size.count);
  for (; value >= 1023.5; value /= 1024) ++unit;
  return fmt::format("{:.{}f} {}", value, unit < 3 || value >= 99.95 ? 0 : 1, units.at(unit));
}

}  // namespace cugate::base
