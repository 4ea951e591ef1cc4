#include "shim/driver/cupti.hpp"

#include <dlfcn.h>
#include <link.h>

#include <cstdlib>
#include <stdexcept>
#include <vector>

#include "shim/driver/cuda.hpp"

namespace cugate::driver {
namespace {

constexpr int multiple_subscribers = 39;
constexpr std::uint32_t flush_forced = 1;
// The major versions whose records are known to start as KernelActivity does.
constexpr int majors[] = {13, 12};

std::string soname(int major) { return "libcupti.so." + std::to_string(major); }

void* open_if_there(const std::string& path, int flags) {
  void* library = dlopen(path.c_str(), RTLD_LAZY | flags);
  if (library == nullptr) dlerror();
  return library;
}

// The empty one is the loader's own search.
std::vector<std::string> directories() {
  std::vector<std::string> found{""};
  const char* const toolkits[] = {secure_getenv("CUDA_HOME"), secure_getenv("CUDA_PATH"), "/usr/local/cuda",
                                  "/opt/cuda"};
  for (const char* toolkit : toolkits) {
    if (toolkit == nullptr || toolkit[0] != '/') continue;
    for (const char* folder : {"/lib64/", "/extras/CUPTI/lib64/"}) found.push_back(std::string(toolkit) + folder);
  }
  return found;
}

void* open_library() {
  for (const int major : majors) {
    if (void* loaded = open_if_there(soname(major), RTLD_NOLOAD)) return loaded;
  }
  int driver_version = 0;
  cuda().cuDriverGetVersion(&driver_version);
  for (const std::string& directory : directories()) {
    for (const int major : majors) {
      if (major * 1000 > driver_version) continue;
      if (void* library = open_if_there(directory + soname(major), 0)) return library;
    }
  }
  throw std::runtime_error(
      "no libcupti.so.13 or libcupti.so.12 that suits the driver was found; add its directory to LD_LIBRARY_PATH");
}

// What a call stores through its last argument, or zero.
template <class Answer>
Answer answer_of(const auto& call, auto... arguments) {
  Answer answer{};
  call(arguments..., &answer);
  return answer;
}

void ignore_callback(void*, int, std::uint32_t, const void*) {}

}  // namespace

Cupti::Cupti() : library_(open_library()) {}

void* Cupti::find(void* library, const char* name) {
  void* address = system_dlsym()(library, name);
  if (address == nullptr) throw std::runtime_error(dlerror());
  return address;
}

void Cupti::check(int result, const char* what) const {
  if (result == 0) return;
  if (result == multiple_subscribers) {
    throw std::runtime_error("CUPTI takes one client, and a profiler or debugger is using it");
  }
  const char* name = answer_of<const char*>(result_string_, result);
  throw std::runtime_error(std::string(what) + " in " + path() + " gave " +
                           (name != nullptr ? name : "error " + std::to_string(result)));
}

void Cupti::record_kernels(Lend lend, Return give_back) {
  // No callback is enabled. Subscribing is how clients learn of each other: a second pair of buffer callbacks would
  // replace the first without a word.
  check(subscribe_(&subscriber_, &ignore_callback, nullptr), "cuptiSubscribe");
  int result = register_callbacks_(lend, give_back);
  if (result == 0) result = enable_(KernelActivity::concurrent_kernel);
  if (result != 0) unsubscribe();
  check(result, "enabling kernel records");
}

void Cupti::stop_recording() const { disable_(KernelActivity::concurrent_kernel); }

void Cupti::unsubscribe() const { unsubscribe_(subscriber_); }

void Cupti::flush(bool forced) const { flush_all_(forced ? flush_forced : 0U); }

const KernelActivity* Cupti::next(std::uint8_t* buffer, std::size_t filled, const KernelActivity* previous) const {
  while (filled > 0 && next_(buffer, filled, &previous) == 0) {
    if (previous->kind == KernelActivity::concurrent_kernel) return previous;
  }
  return nullptr;
}

std::size_t Cupti::take_dropped() const { return answer_of<std::size_t>(dropped_, nullptr, 0U); }

std::uint64_t Cupti::now() const { return answer_of<std::uint64_t>(timestamp_); }

std::uint32_t Cupti::version() const { return answer_of<std::uint32_t>(version_); }

std::string Cupti::path() const {
  const link_map* map = nullptr;
  return dlinfo(library_, RTLD_DI_LINKMAP, &map) == 0 ? map->l_name : "libcupti";
}

}  // namespace cugate::driver
