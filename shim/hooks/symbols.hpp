// From the driver's functions to the hooks that stand in for them. Thread-safe, and takes no lock.
#pragma once

#include "shim/driver/library.hpp"

namespace cugate::hooks {

// These three call nothing, not even libc, and are inlined into code that a sanitizer must not instrument.
[[gnu::always_inline]] inline bool has_nvidia_prefix(const char* name) {
  return (name[0] == 'c' && name[1] == 'u') || (name[0] == 'n' && name[1] == 'v');
}
[[gnu::always_inline]] inline bool has_driver_prefix(const char* name) {
  return name[0] == 'c' && name[1] == 'u' && name[2] >= 'A' && name[2] <= 'Z';
}
[[gnu::always_inline]] inline bool has_cupti_prefix(const char* name) {
  return name[0] == 'c' && name[1] == 'u' && name[2] == 'p' && name[3] == 't' && name[4] == 'i';
}

inline driver::Library library_of(const char* hooked_name) {
  return hooked_name[0] == 'n' ? driver::Library::nvml : driver::Library::cuda;
}

// Whether the table has a row of this name, which is not null. Touches nothing.
bool is_hooked_name(const char* name) noexcept;

// The hook for the driver function at `address`, or else `address`. Going by address, and not by name, leaves the
// choice of ABI version and stream flavour to the driver.
void* substitute(void* address, driver::Library library) noexcept;

}  // namespace cugate::hooks
