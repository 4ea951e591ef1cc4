// cugate doctor
#pragma once

#include "tools/cugate/common/launch.hpp"

namespace cugate::command {

struct DoctorOptions {
  SettingFlags flags;
  bool simulate = false;
};

// Prints every finding, and then fails if any is a problem.
void run_doctor(const DoctorOptions& options);

}  // namespace cugate::command
