// Redirects the calls that one loaded library makes to one of its imports. The rest of the program is left alone.
#pragma once

#include <atomic>

namespace cugate::driver {

// Points the import `name` of the library with this dlopen handle at `replacement`. Before any call can arrive there,
// it stores in `original` what the import led to. False if the library has no such import, or it cannot be written.
// Doing it again changes nothing. It takes the loader's lock.
bool redirect_import(void* library, const char* name, void* replacement, std::atomic<void*>& original) noexcept;

}  // namespace cugate::driver
