// cugate env
#pragma once

#include "tools/cugate/common/launch.hpp"

namespace cugate::command {

struct EnvOptions {
  SettingFlags flags;
  bool simulate = false;
  std::string command;
  std::string format = "sh";
};

void show_env(const EnvOptions& options);

}  // namespace cugate::command
