// One value that describes a launch, whichever call made it. A hook fills it in, and the gate and the tracer read it.
// It is plain data, and points to nothing that it owns.
#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <string>

namespace cugate::launch {

using Extent = std::array<std::uint32_t, 3>;

// "128x2x1".
inline std::string to_text(const Extent& extent) {
  return std::to_string(extent[0]) + 'x' + std::to_string(extent[1]) + 'x' + std::to_string(extent[2]);
}

// How a kernel was launched. Only CUPTI knows the last three.
struct Shape {
  Extent grid{};
  Extent block{};
  std::uint32_t dynamic_shared = 0;  // bytes for each block
  std::uint32_t static_shared = 0;
  std::uint32_t registers = 0;  // for each thread
  int carveout = -1;            // the percentage of shared memory that the program prefers, if any

  std::uint32_t threads() const { return block[0] * block[1] * block[2]; }
  auto operator<=>(const Shape&) const = default;  // NOLINT(modernize-use-nullptr): clang-tidy 14 misreads it
};

// Mixes `value` into a hash.
constexpr std::uint64_t mix(std::uint64_t key, std::uint64_t value) {
  const std::uint64_t product = (key ^ value) * 0x9E3779B97F4A7C15;
  return product ^ product >> 29;
}

// An overlapping kernel may start before the one ahead of it ends. A pausable graph has pause points inside.
enum class Kind { kernel, overlapping_kernel, whole_graph, pausable_graph };

constexpr bool is_graph(Kind kind) { return kind == Kind::whole_graph || kind == Kind::pausable_graph; }

struct Description {
  Kind kind;
  void* handle;   // the CUfunction, or the CUgraphExec
  Shape shape{};  // as much as the call tells; nothing for a graph

  // Equal for launches that should take about as long.
  std::uint64_t key() const {
    const std::uint64_t x = shape.grid[0], y = shape.grid[1], z = shape.grid[2];
    return mix(mix(is_graph(kind) ? 1 : 0, reinterpret_cast<std::uintptr_t>(handle)), x << 32 | y << 16 | z);
  }
};

}  // namespace cugate::launch
