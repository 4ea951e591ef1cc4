// Finds this process in NVML's list of a GPU's users. That list has the PIDs of the host, so a process in a container
// must tell its entry by what appeared when it made its context, or by its size. Pure functions.
#pragma once

#include "shim/driver/nvml.hpp"
#include "shim/ledger/policy.hpp"

namespace cugate::ledger {

// NVML's view of a GPU at one moment.
struct NvmlSnapshot {
  std::vector<driver::NvmlGpu::User> users;
  Size used = 0;
};

// What the entry with this PID holds. Nothing unless there is exactly one.
std::optional<Size> figure_of(const NvmlSnapshot& nvml_snapshot, int pid);

// What the one entry holds that could be a process with `resident` allocated. Nothing if there are several.
std::optional<Size> only_plausible_figure(const NvmlSnapshot& nvml_snapshot, Size resident);

struct NewContext {
  Size context = 0;
  std::optional<int> pid;  // as NVML has it
};
// What a process's new context took, from the GPU before and after. Others may have come and gone meanwhile.
NewContext find_new_context(const NvmlSnapshot& before, const NvmlSnapshot& after);

// The same without NVML, from the use that no ledger explains and the neighbours' `usual` context. 0 if it cannot tell.
Size guess_context(Size before, Size after, Size usual);

}  // namespace cugate::ledger
