// Theoretical occupancy, by the toolkit's own calculator.
#pragma once

#include <cuda_occupancy.h>

#include <optional>

#include "shim/driver/declarations.hpp"
#include "shim/launch/description.hpp"

namespace cugate::trace {

using launch::Extent;
using launch::Shape;

struct Occupancy {
  int blocks;              // that one multiprocessor holds at once
  double fraction;         // of its warps
  const char* limited_by;  // "warps", "registers", "shared" or "blocks"
};

// Needs no context.
cudaOccDeviceProp properties_of(CUdevice device);

// None for a GPU newer than the toolkit that cugate was built with.
std::optional<Occupancy> occupancy(const cudaOccDeviceProp& device, const Shape& shape);

}  // namespace cugate::trace
