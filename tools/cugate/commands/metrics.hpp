// cugate metrics
#pragma once

#include <string>

namespace cugate::command {

struct MetricsOptions {
  std::string output;  // empty or "-": stdout
  std::string every;   // empty: once
};

void metrics(const MetricsOptions& options);

}  // namespace cugate::command
