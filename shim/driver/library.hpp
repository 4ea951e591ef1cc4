// NVIDIA's libraries, loaded with dlopen, and typed calls into them that bypass cugate's hooks.
#pragma once

#include <type_traits>

#include "shim/driver/declarations.hpp"

namespace cugate::driver {

enum class Library { cuda, nvml };

using Dlsym = void* (*)(void* handle, const char* name);

// glibc's dlsym, which the name `dlsym` does not reach inside the preloaded library.
Dlsym system_dlsym() noexcept;

// Whether the program has the library already.
bool is_loaded(Library library) noexcept;

// For dlinfo. Loads the library if need be, and is null if it is missing.
void* library_handle(Library library) noexcept;

// Loads the library if need be. Null if it, or the symbol, is missing. Leaves no dlerror behind.
void* find_symbol(Library library, const char* name) noexcept;

template <class Function>
class Call;

// One function. If the library lacks it, calling it gives that library's "not found".
template <class Result, class... Args>
class Call<Result(Args...)> {
 public:
  static constexpr bool is_cuda = std::is_same_v<Result, CUresult>;
  static constexpr Library library = is_cuda ? Library::cuda : Library::nvml;
  static constexpr auto missing = Result(is_cuda ? int{CUDA_ERROR_NOT_FOUND} : int{NVML_ERROR_FUNCTION_NOT_FOUND});

  explicit Call(const char* name) : function_(reinterpret_cast<Result (*)(Args...)>(find_symbol(library, name))) {}
  explicit operator bool() const { return function_ != nullptr; }
  Result operator()(Args... args) const { return function_ != nullptr ? function_(args...) : missing; }

 private:
  Result (*function_)(Args...);
};

}  // namespace cugate::driver

#define CUGATE_STRINGIFY(name) #name

// A member that calls the exported function `name`, typed from its declaration.
#define CUGATE_CALL(name) \
  const ::cugate::driver::Call<decltype(::name)> name { CUGATE_STRINGIFY(name) }
