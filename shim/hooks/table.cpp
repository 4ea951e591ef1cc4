// Turns the table into hooks, exported symbols and the lists that lookups search.
#include <dlfcn.h>

#include <cstring>

#include "shim/arch/stubs.hpp"
#include "shim/hooks/entry.hpp"
#include "shim/hooks/forwarding.hpp"
#include "shim/hooks/libraries.hpp"
#include "shim/hooks/symbols.hpp"
#include "shim/hooks/watched.hpp"
#include "shim/process/handlers/contexts.hpp"
#include "shim/process/handlers/graphs.hpp"
#include "shim/process/handlers/memory_size.hpp"
#include "shim/process/handlers/streams.hpp"

// Only the signatures of the deprecated calls are used.
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

namespace cugate::hooks {

// The names that the table's rows use.
using namespace process::handlers;
namespace memory = allocate::handlers;
namespace importing = spill::ipc_handlers;
namespace spilling = spill::handlers;

namespace {

constexpr auto init = [](auto& real, unsigned flags) {
  // Whoever sets it does the work, and nobody waits: another thread may hold the loader's lock.
  static std::atomic<bool> rebound{false};
  if (const CUresult result = real(flags); result != CUDA_SUCCESS) return result;
  const CUresult verdict = process::start();
  process::apply_unseen();
  if (process::running() != nullptr && is_watching() && !rebound.exchange(true)) rebind_all_libraries();
  return verdict;
};

constexpr auto get_proc_address = [](auto& real, const char* symbol, void** function, auto... rest) {
  const CUresult result = real(symbol, function, rest...);
  if (result != CUDA_SUCCESS || function == nullptr) return result;
  void* hook = substitute(*function, driver::Library::cuda);
  *function = hook != *function ? hook : watched(symbol, *function);
  return result;
};

constexpr contexts::Flavour flavour_of(std::string_view name) {
  return name.ends_with("_ptsz") || name.ends_with("_ptds") ? contexts::per_thread : contexts::legacy;
}

enum Row : std::size_t {
#define ROW(name, ...) row_##name,
#include "shim/hooks/table.def"
  row_count
};

constexpr std::array<const char*, row_count> names{
#define ROW(name, ...) #name,
#include "shim/hooks/table.def"
};

}  // namespace

// Each exported name is a stub that jumps to its hook, since C++ cannot define a function from its type alone. The
// pointers are constant-initialised: another library's constructor may call CUDA before ours has run.
#define ROW(name, when, ...)                                                  \
  namespace hook_##name {                                                     \
    [[maybe_unused]] constexpr contexts::Flavour flavour = flavour_of(#name); \
    extern "C" [[gnu::used]] const auto cugate_hook_##name =                  \
        &Entry<row_##name, when, __VA_ARGS__, decltype(::name)>::call;        \
  }                                                                           \
  extern "C" [[gnu::visibility("hidden")]] char cugate_export_##name##_own[]; \
  CUGATE_EXPORT_STUB("cugate_export_" #name, #name "@CUGATE_HOOKS", "cugate_hook_" #name);
#include "shim/hooks/table.def"

namespace {

// A lookup gives the stub, which UCX can patch, so that its patch sees the linked calls too. A launch saves that jump.
constexpr bool skips_stub(std::string_view name) { return name.find("Launch") != std::string_view::npos; }

void* hook(std::size_t row) {
  switch (row) {
#define ROW(name, ...)                                                                                        \
  case row_##name:                                                                                            \
    return std::bool_constant<skips_stub(#name)>() ? reinterpret_cast<void*>(hook_##name::cugate_hook_##name) \
                                                   : cugate_export_##name##_own;
#include "shim/hooks/table.def"
    default:
      return nullptr;
  }
}

// Racing threads store the same values.
std::array<std::atomic<void*>, row_count> reals;
std::array<std::atomic<bool>, 2> resolved;

void resolve_if_loaded(driver::Library library) {
  std::atomic<bool>& done = resolved[static_cast<std::size_t>(library)];
  if (done.load() || !driver::is_loaded(library)) return;
  for (std::size_t row = 0; row < row_count; ++row) {
    if (library_of(names[row]) == library) reals[row] = driver::find_symbol(library, names[row]);
  }
  done = true;
}

[[gnu::noinline]] void* find_real(std::size_t row) {
  // A call can arrive before the driver is loaded, from a library that defines these names itself and loads it lazily.
  void* address = driver::find_symbol(library_of(names[row]), names[row]);
  if (address != nullptr) return reals[row] = address;
  address = driver::system_dlsym()(RTLD_NEXT, names[row]);
  if (address == nullptr) dlerror();
  return address;
}

}  // namespace

void* real_function(std::size_t index) noexcept {
  void* address = reals[index].load();
  if (address == nullptr) [[unlikely]]
    return find_real(index);
  return address;
}

bool is_hooked_name(const char* name) noexcept {
  return std::any_of(names.begin(), names.end(), [&](const char* known) { return std::strcmp(known, name) == 0; });
}

void* substitute(void* address, driver::Library library) noexcept {
  if (address == nullptr) return nullptr;
  resolve_if_loaded(library);
  for (std::size_t row = 0; row < row_count; ++row) {
    if (reals[row].load() == address) return hook(row);
  }
  return address;
}

}  // namespace cugate::hooks
