#include "tools/cugate/commands/metrics.hpp"

#include <unistd.h>

#include <cstdio>
#include <system_error>
#include <thread>

#include "tools/cugate/common/period.hpp"
#include "tools/cugate/common/problems.hpp"
#include "tools/cugate/live/exposition.hpp"
#include "tools/cugate/text/output.hpp"

namespace cugate::command {
namespace {

namespace fs = std::filesystem;

// A reader sees the old text or the new. The draft does not end in .prom, so node_exporter passes over it.
void replace_file(const fs::path& path, const std::string& contents) {
  const std::string draft = path.string() + '.' + std::to_string(getpid()) + ".tmp";
  std::FILE* file = std::fopen(draft.c_str(), "wxe");
  bool done = file != nullptr && std::fwrite(contents.data(), 1, contents.size(), file) == contents.size();
  done = file != nullptr && std::fclose(file) == 0 && done && std::rename(draft.c_str(), path.c_str()) == 0;
  if (done) return;
  const int error = errno;
  unlink(draft.c_str());
  throw std::system_error(error, std::generic_category(), "cannot write " + path.string());
}

// Renaming would replace a link or a device in place of writing to it.
fs::path replaceable(const fs::path& path) {
  std::error_code missing;
  if (fs::exists(path, missing) && !fs::is_regular_file(path, missing)) {
    throw Failure(usage_status, "--output: " + path.string() + " is not a regular file; name one, such as cugate.prom");
  }
  const fs::path target = fs::canonical(path, missing);
  return missing ? path : target;
}

// Only the first write may end it: a disk that fills up for a while should not end the monitoring for good.
[[noreturn]] void keep_fresh(const fs::path& path, config::Duration period) {
  std::vector<std::string> told;
  for (bool first = true;; first = false, std::this_thread::sleep_for(period)) {
    live::Snapshot snapshot = live::take_snapshot();
    try {
      replace_file(path, exposition(snapshot));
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
  if (!options.every.empty()) {
    if (options.output.empty()) throw Failure(usage_status, "--every keeps a file fresh; name it with --output");
    keep_fresh(replaceable(options.output), parse_period(options.every));
  }
  const live::Snapshot snapshot = live::take_snapshot();
  if (options.output.empty()) {
    text::print(exposition(snapshot));
    text::flush();
  } else {
    replace_file(replaceable(options.output), exposition(snapshot));
  }
  fail_if_any(snapshot.problems);
}

}  // namespace cugate::command
