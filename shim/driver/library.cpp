#include "shim/driver/library.hpp"

#include <dlfcn.h>

#include <array>
#include <atomic>

#include "shim/arch/stubs.hpp"

namespace cugate::driver {
namespace {

// Racing threads get the same handle, so there is no lock here to deadlock with the loader's.
void* handle(Library library, int flags) {
  static std::array<std::atomic<void*>, 2> handles;
  auto& known = handles[static_cast<std::size_t>(library)];
  if (known.load() == nullptr) {
    void* opened = dlopen(library == Library::cuda ? "libcuda.so.1" : "libnvidia-ml.so.1", RTLD_LAZY | flags);
    if (opened == nullptr) {
      dlerror();
    } else {
      known = opened;
    }
  }
  return known.load();
}

}  // namespace

Dlsym system_dlsym() noexcept {
  static std::atomic<Dlsym> known;
  if (known.load() == nullptr) known = reinterpret_cast<Dlsym>(dlvsym(RTLD_NEXT, "dlsym", CUGATE_FIRST_GLIBC));
  return known.load();
}

bool is_loaded(Library library) noexcept { return handle(library, RTLD_NOLOAD) != nullptr; }

void* library_handle(Library library) noexcept { return handle(library, 0); }

void* find_symbol(Library library, const char* name) noexcept {
  void* opened = handle(library, 0);
  void* address = opened != nullptr ? system_dlsym()(opened, name) : nullptr;
  if (address == nullptr) dlerror();
  return address;
}

}  // namespace cugate::driver
