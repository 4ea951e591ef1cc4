// What NVML shows a program, which may ask before it initialises CUDA, or never do so. Starts nothing.
#pragma once

#include <functional>

#include "shim/driver/nvml.hpp"
#include "shim/ledger/policy.hpp"

namespace cugate::process {

// Makes the program's call, and gives NVML's own free bytes. Nothing if it fails.
using ReadFree = std::function<std::optional<Size>()>;

// `total` is from NVML's answer, which `read` renews. Nothing where its last answer is to stand. Throws config::Error.
std::optional<Usage> nvml_view(const driver::NvmlGpu& gpu, Size total, const ReadFree& read);

}  // namespace cugate::process
