#include "shim/allocate/cache_retry.hpp"

#include <link.h>
#include <unwind.h>

#include <cstdlib>
#include <string_view>

#include "shim/driver/imports.hpp"

namespace cugate::allocate {
namespace {

// A segment that expands takes many handles, and all belong to one retry. A move of memory can come between two of
// them, so the retry is over only when this much time has passed and a kernel has been launched.
constexpr Duration gap_after_a_retry = 1s;

// This thread's second attempt.
struct Retry {
  Time until;
  std::uint64_t launches;
};
constinit thread_local std::optional<Retry> retry;

// Without its directory. LoadedObject::containing() would wait for the loader's lock.
std::string_view library_at(const void* address) {
  struct Search {
    const void* address;
    std::string_view path;
  } search{address, {}};
  const auto visit = [](dl_phdr_info* library, std::size_t, void* state) {
    Search& search = *static_cast<Search*>(state);
    if (!driver::LoadedObject(*library).contains(search.address)) return 0;
    search.path = library->dlpi_name;
    return 1;
  };
  dl_iterate_phdr(visit, &search);
  return search.path.substr(search.path.rfind('/') + 1);
}

// The library that called the driver, directly or through the CUDA runtime.
std::string_view calling_library() {
  struct Walk {
    std::string_view own, caller;
  } walk{library_at(reinterpret_cast<const void*>(&calling_library)), {}};
  const auto visit = [](_Unwind_Context* frame, void* state) {
    Walk& walk = *static_cast<Walk*>(state);
    const std::string_view library = library_at(reinterpret_cast<const void*>(_Unwind_GetIP(frame)));
    if (library == walk.own || library.starts_with("libcudart")) return _URC_NO_REASON;
    walk.caller = library;
    return _URC_NORMAL_STOP;
  };
  _Unwind_Backtrace(visit, &walk);
  return walk.caller;
}

}  // namespace

bool CacheRetry::is_retrying() const {
  return retry && (base::now() <= retry->until || gate_.trackers().counts().launches == retry->launches);
}

// PyTorch does not ask again while it allocates from a private pool, as it does for its graphs and their warm-up.
bool CacheRetry::expected() {
  if (!expected_) {
    expected_ = (kind_ == ledger::Kind::plain || kind_ == ledger::Kind::mapped) && !is_retrying() && !captures_.any() &&
                !graphs_.any_captured() && calling_library() == "libc10_cuda.so" &&
                std::getenv("PYTORCH_NO_CUDA_MEMORY_CACHING") == nullptr;
  }
  return *expected_;
}

void CacheRetry::end(CUresult result) {
  if (expected_.value_or(false) && result == CUDA_ERROR_OUT_OF_MEMORY) {
    retry = {Time::max(), 0};  // emptying the cache waits for the GPU, which can take any time
  } else if (retry && kind_ == ledger::Kind::mapped && result == CUDA_SUCCESS && (expected_ || is_retrying())) {
    retry = {base::now() + gap_after_a_retry, gate_.trackers().counts().launches};
  } else {
    retry.reset();
  }
}

}  // namespace cugate::allocate
