// cugate config check|show|init
#pragma once

#include "tools/cugate/common/launch.hpp"

namespace cugate::command {

struct ConfigOptions {
  SettingFlags flags;   // FILE is "--config"
  std::string command;  // a command line for profiles to match, or empty
  bool site = false;    // FILE stands for the system file, and there is no other
};

void config_check(const ConfigOptions& options);
void config_show(const ConfigOptions& options);
void config_init(const ConfigOptions& options);

}  // namespace cugate::command
