// cugate report: what happened, and who waited behind whom.
#pragma once

#include "tools/cugate/common/selection.hpp"

namespace cugate::command {

struct ReportOptions {
  Selection selection;
  std::string by = "process";
  std::string format;  // empty: by the output's extension
  std::string output;  // empty: stdout
  std::string rows;    // empty: as suits the format
};

void show_report(const ReportOptions& options);

}  // namespace cugate::command
