// What people type: sizes, durations, times and rules, alone and in a config file.
#include "config/keys.hpp"
#include "config/load.hpp"
#include "tests/fuzz/fuzz.hpp"
#include "tools/cugate/records/when.hpp"

namespace cugate::fuzz {
namespace {

template <class Use>
void unless_refused(Use use) {
  try {
    use();
  } catch (const config::Error& error) {
    require(is_one_line(error.what()), "an error is one line");
  }
}

template <class Parse, class Format>
void round_trip(std::string_view input, Parse parse, Format format) {
  std::optional<decltype(parse(input))> value;
  unless_refused([&] { value = parse(input); });
  require(!value || parse(format(*value)) == *value, "a value reads back as it is shown");
}

config::Settings load_text(std::string_view text) {
  return config::load({.environment = {{"HOME", "/home/user"}, {"CUGATE_CONFIG", write_file("config.toml", text)}},
                       .programs = {{"serve.py", "python serve.py"}, {"bash", "bash"}},
                       .system_file = scratch() / "none.toml",
                       .working_directory = "/"});
}

}  // namespace

void values(std::string_view input) {
  round_trip(input, config::parse_size, config::format_size);
  round_trip(input, config::parse_duration, config::format_duration);
  round_trip(input, config::parse_amount, config::format_amount);
  round_trip(input, config::parse_priority, config::format_priority);
  config::Settings settings;
  unless_refused([&] { config::assign(settings, input); });
  unless_refused([&] { records::parse_time(input, records::Time(std::chrono::days(20'000))); });
}

void config_file(std::string_view input) {
  try {
    for (const config::Entry& entry : describe(load_text(input))) {
      require(is_one_line(entry.value), "a setting is shown in one line");
    }
  } catch (const config::Error& error) {
    const std::string_view message = error.what();
    require(is_one_line(message), "an error is one line");
    require(message.starts_with(scratch().native() + "/config.toml:"), "an error says where");
  }
}

}  // namespace cugate::fuzz
