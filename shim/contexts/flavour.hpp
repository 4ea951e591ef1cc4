// The two meanings of the null stream.
#pragma once

#include "shim/driver/declarations.hpp"

namespace cugate::contexts {

enum Flavour { legacy, per_thread };

// A handle that means the same to either flavour of a call. Everything below the handlers takes these.
inline CUstream explicit_stream(CUstream stream, Flavour flavour) {
  if (stream != nullptr) return stream;
  return flavour == per_thread ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;
}

}  // namespace cugate::contexts
