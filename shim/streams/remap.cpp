#include "shim/streams/remap.hpp"

#include <fnmatch.h>

namespace cugate::streams {
namespace {

using Kind = config::StreamPriority::Kind;

int clamp(int priority, Range range) { return std::max(std::min(priority, range.least), range.greatest); }

// Half way, which leaves room above for the program's own urgent streams.
int high(Range range) { return clamp(std::min(range.greatest / 2, -1), range); }

}  // namespace

int offset(const config::ProcessSettings& settings, Range range) {
  switch (settings.stream_priority.kind) {
    case Kind::automatic:
      return settings.priority > config::normal_priority ? high(range) : 0;
    case Kind::high:
      return high(range);
    case Kind::number:
      return settings.stream_priority.number;
    case Kind::keep:
      break;
  }
  return 0;
}

int shifted(const config::ProcessSettings& settings, Range range, int requested) {
  const int added = offset(settings, range);
  return added == 0 ? requested : clamp(clamp(requested, range) + added, range);
}

StreamChoice choose_for_stream(const config::ProcessSettings& settings, Range range, std::uint32_t index,
                               int requested) {
  for (const config::StreamRule& rule : settings.streams) {
    if (index < rule.first || index > rule.last) continue;
    if (rule.priority.kind == Kind::number) return {clamp(rule.priority.number, range), true};
    return {rule.priority.kind == Kind::high ? high(range) : requested, true};
  }
  return {shifted(settings, range, requested), false};
}

const config::KernelRule* rule_for_kernel(const config::ProcessSettings& settings, const std::string& name) {
  // A C++ name ends in its parameter list, which nobody should have to type.
  const std::string stem = name.ends_with(')') ? name.substr(0, name.find('(', name.rfind("namespace)") + 1)) : name;
  for (const config::KernelRule& rule : settings.kernels) {
    const char* glob = rule.match.c_str();
    if (fnmatch(glob, name.c_str(), 0) == 0 || fnmatch(glob, stem.c_str(), 0) == 0) return &rule;
  }
  return nullptr;
}

std::optional<int> priority_for_kernel(const config::ProcessSettings& settings, Range range,
                                       const config::KernelRule& rule) {
  if (rule.priority.kind == Kind::number) return clamp(rule.priority.number, range);
  // Above the process's other kernels, even where their streams are high already.
  if (rule.priority.kind == Kind::high) return shifted(settings, range, high(range));
  return std::nullopt;
}

}  // namespace cugate::streams
