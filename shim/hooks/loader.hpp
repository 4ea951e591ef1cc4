// dlsym, dlopen and dlmopen, interposed. Any thread may call them at any time, even before this library's constructors.
#pragma once

namespace cugate::hooks {

// For dlsym and dlmopen, which a plug-in must not get from glibc: cugate's own. Null for any other name.
void* loader_stub(const char* name) noexcept;
// glibc's function of one of those two names.
void* glibc_function(const char* name) noexcept;

// From now on each library that is loaded goes through rebind_library_at, before its constructors.
void rebind_new_libraries() noexcept;

}  // namespace cugate::hooks
