// Functions that have no row in the table, but whose first call cugate must hear of:
//
// - the calls of a driver that is newer than the table, apart from those that only ask something;
// - while cugate traces, the calls by which the program's own profiler takes CUPTI.
//
// Looking one up says nothing, since the CUDA runtime looks up every call that it knows. So the program is given a
// trampoline, which acts when it is called, and needs no signature. Thread-safe, and takes no lock.
#pragma once

namespace cugate::hooks {

// Whether any function can be of these kinds in this process. It asks the driver, if the program has loaded that.
bool is_watching() noexcept;

// What to give a program that has found `address` under `name`: a trampoline, or `address` itself. The name is the
// exported one, or the one that cuGetProcAddress takes.
void* watched(const char* name, void* address) noexcept;

}  // namespace cugate::hooks
