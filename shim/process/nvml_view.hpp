// What NVML shows a program, which may ask before it initialises CUDA, or never do so. Starts nothing.
#pragma once

#include <functional>

#include "shim/driver/nvml.hpp"
#include "shim/memory/policy.hpp"

namespace cugate::process {

// Makes the program's call, and gives NVML's own free bytes. Nothing if it fails.
using ReadFree = std::function<std::optional<memory::Size>()>;

// `total` is from NVML's answer, which `read` renews. Nothing where its last answer is to stand. Throws config::Error.
std::optional<memory::Usage> nvml_view(const driver::NvmlGpu& gpu, memory::Size total, const ReadFree& read);

}  // namespace cugate::process
