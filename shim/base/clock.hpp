// Time as every process on a board sees it.
#pragma once

#include <chrono>

namespace cugate::base {

using Duration = std::chrono::microseconds;
using Time = std::chrono::microseconds;  // since the machine booted

// CLOCK_MONOTONIC less this process's time-namespace offset. No system call after the first.
Time now() noexcept;

}  // namespace cugate::base
