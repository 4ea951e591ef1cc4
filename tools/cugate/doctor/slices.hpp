// Doctor's verdict on each GPU's time slices, from the rules in force and what the slice test said. The gate works
// without them, so none is a problem.
#pragma once

#include "config/settings.hpp"
#include "tools/cugate/doctor/findings.hpp"
#include "tools/cugate/doctor/trial.hpp"
#include "tools/cugate/live/snapshot.hpp"

namespace cugate::doctor {

// The UUIDs of those on which the probe's kernels ran, and whose slices are not switched off.
std::vector<std::string> gpus_for_slice_test(const Outcome& outcome, const live::Snapshot& snapshot,
                                             const config::Settings& settings);

void check_slices(Findings& findings, const std::string& uuid, const Facts& facts, const live::Snapshot& snapshot,
                  const config::Settings& settings);

}  // namespace cugate::doctor
