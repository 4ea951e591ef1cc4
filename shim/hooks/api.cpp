// The functions of cugate/cugate.h. They start nothing.
#include "shim/base/guards.hpp"
#include "shim/evict/registry.hpp"

extern "C" {

[[gnu::visibility("default")]] int cugate_add_evictor(cugate_evictor evictor, void* user) {
  const cugate::base::ErrnoKept errno_kept;
  return cugate::evict::add_evictor(evictor, user);
}

[[gnu::visibility("default")]] void cugate_remove_evictor(int id) {
  const cugate::base::ErrnoKept errno_kept;
  const cugate::base::Uncancellable uncancellable;
  cugate::evict::remove_evictor(id);
}
}
