#include "shim/process/board_rules.hpp"

#include <array>

namespace cugate::process {
namespace {

using Value = std::uint64_t;

struct Key {
  const char* name;
  Value (*of)(const config::Settings&, config::Bytes capacity);
  Value (*load)(const board::Rules&);
  void (*store)(board::Rules&, Value);
  std::string (*format)(Value);
};

Value to_value(std::integral auto number) { return number; }
Value to_value(config::Duration time) { return std::chrono::ceil<base::Duration>(time).count(); }

template <auto Field>
constexpr Key key(const char* name, decltype(Key::of) of, decltype(Key::format) format) {
  return {name, of, [](const board::Rules& rules) { return to_value((rules.*Field).load()); },
          [](board::Rules& rules, Value value) { rules.*Field = decltype((rules.*Field).load())(value); }, format};
}

std::string format_flag(Value value) { return value != 0 ? "true" : "false"; }
std::string format_time(Value value) { return config::format_duration(base::Duration(value)); }
std::string format_size(Value value) { return config::format_size({value}); }

using board::Rules;
using config::Bytes;
using config::Settings;

constexpr std::array keys{
    key<&Rules::permits>(
        "gate.permits", [](const Settings& s, Bytes) { return to_value(s.gate.permits.value_or(0)); },
        [](Value value) { return value == 0 ? "auto" : std::to_string(value); }),
    key<&Rules::preempt>(
        "gate.preempt", [](const Settings& s, Bytes) { return to_value(s.gate.preempt); }, format_flag),
    key<&Rules::time_slices>(
        "gate.time_slices", [](const Settings& s, Bytes) { return to_value(s.gate.time_slices); }, format_flag),
    key<&Rules::quantum>(
        "gate.quantum", [](const Settings& s, Bytes) { return to_value(s.gate.quantum); }, format_time),
    key<&Rules::max_wait>(
        "gate.max_wait", [](const Settings& s, Bytes) { return to_value(s.gate.max_wait); }, format_time),
    key<&Rules::threshold>(
        "memory.threshold", [](const Settings& s, Bytes all) { return s.memory.threshold.of(all).count; }, format_size),
    key<&Rules::target>(
        "memory.target", [](const Settings& s, Bytes all) { return s.memory.target_of(all).count; }, format_size),
};

Value source(const Settings& settings) {
  return board::hash(settings.files.empty() ? "" : settings.files.back().native());
}

bool from_system_file(const Settings& settings, const Key& key) {
  const auto origin = settings.origins.find(key.name);
  return origin != settings.origins.end() && origin->second.kind == config::Origin::Kind::system_file;
}

}  // namespace

void set_rules(Rules& rules, const Settings& settings, Bytes capacity) {
  for (const Key& key : keys) key.store(rules, key.of(settings, capacity));
  rules.source = source(settings);
}

void offer_rules(Rules& rules, const Settings& settings, const Settings* before, Bytes capacity, log::Log& log) {
  for (const Key& key : keys) {
    const Value ours = key.of(settings, capacity);
    const Value theirs = key.load(rules);
    if (ours == theirs || (before != nullptr && ours == key.of(*before, capacity))) continue;
    const bool edit_counts =
        before != nullptr && (rules.source.load() == source(settings) || from_system_file(*before, key));
    if (edit_counts || from_system_file(settings, key)) {
      key.store(rules, ours);
      continue;
    }
    log.write("config",
              log::Fields()
                  .text("message", "a GPU-wide key was set by another process's config, whose value applies")
                  .text("key", key.name)
                  .text("ours", key.format(ours))
                  .text("board", key.format(theirs)),
              log::Level::warning);
  }
}

}  // namespace cugate::process
