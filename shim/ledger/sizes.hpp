// What an allocation will take, from its description. The driver's padding shows later, as untracked memory.
#pragma once

#include "shim/ledger/units.hpp"

namespace cugate::ledger {

Size pitched_size(Size width, Size height);
Size array_size(const CUDA_ARRAY3D_DESCRIPTOR& array, unsigned levels = 1);

}  // namespace cugate::ledger
