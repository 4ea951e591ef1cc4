#include "tools/cugate/commands/metrics.hpp"

#include <system_error>
#include <thread>

#include "tools/cugate/common/period.hpp"
#include "tools/cugate/common/problems.hpp"
#include "tools/cugate/live/exposition.hpp"
#include "tools/cugate/text/output.hpp"
#include "tools/cugate/text/replace_file.hpp"

namespace cugate::command {
namespace {

namespace fs = std::filesystem;

// Renaming would replace a device in place of writing to it.
fs::path replaceable(const fs::path& path) {
  std::error_code missing;
  if (fs::exists(path, missing) && !fs::is_regular_file(path, missing)) {
    throw Failure(usage_status, "--output: " + path.string() + " is not a regular file; name one, such as cugate.prom");
  }
  return path;
}

// Only the first write may end it: a disk that fills up for a while should not end the monitoring for good.
[[noreturn]] void keep_fresh(const fs::path& path, config::Duration period) {
  std::vector<std::string> told;
  for (bool first = true;; first = false, std::this_thread::sleep_for(period)) {
    live::Snapshot snapshot = live::take_snapshot();
    try {
      text::replace_file(path, exposition(snapshot));
    } catch (const std::system_error& error) {
      if (first) throw;
      snapshot.problems.emplace_back(error.what());
    }
    if (snapshot.problems == told) continue;
    told = snapshot.problems;
    for (const std::string& problem : told) text::say(problem);
  }
}

}  // namespace

void metrics(const MetricsOptions& options) {
  const bool to_stdout = options.output.empty() || options.output == "-";
  if (!options.every.empty()) {
    if (to_stdout) throw Failure(usage_status, "--every keeps a file fresh; name it with --output");
    keep_fresh(replaceable(options.output), parse_period(options.every));
  }
  const live::Snapshot snapshot = live::take_snapshot();
  if (to_stdout) {
    text::print(exposition(snapshot));
    text::flush();
  } else {
    text::replace_file(replaceable(options.output), exposition(snapshot));
  }
  fail_if_any(snapshot.problems);
}

}  // namespace cugate::command
