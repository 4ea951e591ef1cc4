#include "shim/ledger/sizes.hpp"

#include <algorithm>

namespace cugate::ledger {
namespace {

Size times(Size a, Size b) { return a != 0 && b > largest_size / a ? largest_size : a * b; }

// A block-compressed or planar format has its channels in fewer bits than their number says.
Size element_bits(const CUDA_ARRAY3D_DESCRIPTOR& array) {
  const auto among = [&](auto... formats) { return ((array.Format == formats) || ...); };
  const auto from = [&](CUarray_format first, CUarray_format last) {
    return array.Format >= first && array.Format <= last;
  };
  if (from(CU_AD_FORMAT_BC1_UNORM, CU_AD_FORMAT_BC1_UNORM_SRGB)) return 4;
  if (from(CU_AD_FORMAT_BC4_UNORM, CU_AD_FORMAT_BC4_SNORM)) return 4;
  if (from(CU_AD_FORMAT_BC2_UNORM, CU_AD_FORMAT_BC7_UNORM_SRGB)) return 8;
  if (among(CU_AD_FORMAT_NV12)) return 12;
  const bool has_32 = among(CU_AD_FORMAT_UNSIGNED_INT32, CU_AD_FORMAT_SIGNED_INT32, CU_AD_FORMAT_FLOAT);
  const bool has_16 = among(CU_AD_FORMAT_UNSIGNED_INT16, CU_AD_FORMAT_SIGNED_INT16, CU_AD_FORMAT_HALF) ||
                      from(CU_AD_FORMAT_UNORM_INT16X1, CU_AD_FORMAT_UNORM_INT16X4) ||
                      from(CU_AD_FORMAT_SNORM_INT16X1, CU_AD_FORMAT_SNORM_INT16X4);
  return Size{array.NumChannels} * (has_32 ? 32 : has_16 ? 16 : 8);
}

}  // namespace

Size pitched_size(Size width, Size height) { return times(round_up(std::min(width, largest_size), alignment), height); }

Size array_size(const CUDA_ARRAY3D_DESCRIPTOR& array, unsigned levels) {
  // These get their memory from cuMemCreate.
  if ((array.Flags & (CUDA_ARRAY3D_SPARSE | CUDA_ARRAY3D_DEFERRED_MAPPING)) != 0) return 0;
  const bool layered = (array.Flags & (CUDA_ARRAY3D_LAYERED | CUDA_ARRAY3D_CUBEMAP)) != 0;
  Size elements = 0;
  for (unsigned level = 0; level < std::clamp(levels, 1U, 32U); ++level) {
    const auto halved = [&](Size extent) { return std::max<Size>(extent >> level, 1); };
    elements += times(times(halved(array.Width), halved(array.Height)), layered ? array.Depth : halved(array.Depth));
  }
  return times(elements, element_bits(array)) / 8;
}

}  // namespace cugate::ledger
