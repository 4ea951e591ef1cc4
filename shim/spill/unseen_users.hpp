// Finds what can reach a process's GPU memory without a CUDA call, and so cannot be held while that memory moves:
// network and storage devices that map it, and the GPU's video, ray-tracing and graphics engines.
#pragma once

#include <string>

namespace cugate::spill {

// The name of one that this process has opened or loaded, or nothing. Any thread may call it.
std::string find_unseen_user();

}  // namespace cugate::spill
