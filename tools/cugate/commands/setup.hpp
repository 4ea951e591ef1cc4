// cugate setup: makes the machine one on which several users share the GPUs.
#pragma once

#include <string>
#include <vector>

namespace cugate::command {

struct SetupOptions {
  std::string group;  // empty: that of an earlier run, or else "cugate"
  std::vector<std::string> users, services;
  bool logins = false;
  bool dry_run = false;
  bool yes = false;
};

void set_up(const SetupOptions& options);

}  // namespace cugate::command
