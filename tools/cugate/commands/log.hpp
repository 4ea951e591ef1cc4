// cugate log
#pragma once

#include "tools/cugate/common/selection.hpp"

namespace cugate::command {

struct LogOptions {
  Selection selection;
  bool json = false;
  bool samples = false;
  bool follow = false;
  std::string lines;  // how many of the last records to show; empty for all
};

void show_log(const LogOptions& options);

}  // namespace cugate::command
