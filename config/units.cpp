#include "config/units.hpp"

#include <array>
#include <charconv>
#include <cmath>
#include <optional>

#include "config/settings.hpp"
#include "config/text.hpp"

namespace cugate::config {
namespace {

// The bounds keep every value exact in a long double, and sums of a few from overflowing.
constexpr std::uint64_t largest_size = 1ULL << 50;
constexpr Duration longest_duration = std::chrono::days(3650);
constexpr Bytes smallest_amount{1 << 20};
constexpr double percentage_steps = 1e8;

struct Unit {
  std::string_view name;       // as written
  std::string_view spellings;  // as read, each between spaces
  std::uint64_t scale;
};

constexpr Unit size_units[] = {
    {"TiB", " t ti tb tib ", 1ULL << 40}, {"GiB", " g gi gb gib ", 1ULL << 30}, {"MiB", " m mi mb mib ", 1ULL << 20},
    {"KiB", " k ki kb kib ", 1ULL << 10}, {"B", "  b byte bytes ", 1},
};

constexpr Unit time_units[] = {
    {"d", " d day days ", 86'400'000'000'000},
    {"h", " h hr hrs hour hours ", 3'600'000'000'000},
    {"m", " m min mins minute minutes ", 60'000'000'000},
    {"s", " s sec secs second seconds ", 1'000'000'000},
    {"ms", " ms msec millisecond milliseconds ", 1'000'000},
    {"us", " us \u00b5s \u03bcs usec microsecond microseconds ", 1'000},
    {"ns", " ns nsec nanosecond nanoseconds ", 1},
};

constexpr std::array<std::string_view, 3> priority_names{"low", "normal", "high"};
constexpr std::array<int, 3> priority_values{low_priority, normal_priority, high_priority};

struct Quantity {
  double number = 0;
  std::string unit;
  long double exact = number;  // also for a whole number with more digits than a double has
};

// A finite number, and the folded rest.
std::optional<Quantity> split(std::string_view text) {
  text = trimmed(text);
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  double number = 0;
  const auto [rest, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || !std::isfinite(number)) return std::nullopt;
  Quantity quantity{number, folded(text.substr(static_cast<std::size_t>(rest - text.data())))};
  std::uint64_t whole = 0;
  if (const auto [end, refusal] = std::from_chars(text.data(), rest, whole); refusal == std::errc() && end == rest)
    quantity.exact = whole;
  return quantity;
}

// In the smallest of the units. None if the text is negative or has none of them.
std::optional<long double> scaled(std::string_view text, std::span<const Unit> units) {
  const auto quantity = split(text);
  if (!quantity || quantity->number < 0 || quantity->unit.find(' ') != std::string::npos) return std::nullopt;
  for (const Unit& unit : units) {
    if (unit.spellings.find(' ' + quantity->unit + ' ') == std::string_view::npos) continue;
    if (unit.scale == 1 && quantity->number != std::floor(quantity->number)) return std::nullopt;
    return quantity->exact * static_cast<long double>(unit.scale);
  }
  return std::nullopt;
}

// "1h30m", and "1h 30m". A single quantity comes first, since "1e3ms" is one.
std::optional<long double> sum_of_times(std::string_view text) {
  if (const auto single = scaled(text, time_units)) return single;
  long double sum = 0;
  do {
    const std::string_view part =
        text.substr(0, text.find_first_of("0123456789", text.find_first_not_of(" .0123456789")));
    const auto count = scaled(part, time_units);
    if (!count) return std::nullopt;
    sum += *count;
    text.remove_prefix(part.size());
  } while (!text.empty());
  return sum;
}

std::string in_largest_unit(std::uint64_t count, std::span<const Unit> units) {
  const Unit* unit = units.data();
  while (count % unit->scale != 0) ++unit;  // the last scale is 1
  return std::to_string(count / unit->scale).append(unit->name);
}

}  // namespace

Bytes parse_size(std::string_view text) {
  const auto count = scaled(text, size_units);
  if (!count) throw Error(cited(text) + R"( is not a size such as "512MiB" or "1.5GiB")");
  if (*count > largest_size) throw Error(cited(text) + " is more than " + format_size({largest_size}));
  return {static_cast<std::uint64_t>(std::llround(*count))};
}

Duration parse_duration(std::string_view text) {
  if (trimmed(text) == "0") return {};
  const auto count = sum_of_times(text);
  if (!count) throw Error(cited(text) + R"( is not a duration such as "20ms" or "1h30m" (units: us, ms, s, m, h, d))");
  if (*count > longest_duration.count()) {
    throw Error(cited(text) + " is more than " + format_duration(longest_duration));
  }
  return Duration(std::llround(*count));
}

double parse_percentage(std::string_view text) {
  const auto quantity = split(text);
  if (!quantity || quantity->unit != "%") throw Error(cited(text) + R"( is not a percentage such as "30%")");
  const double fraction = std::round(quantity->number * (percentage_steps / 100)) / percentage_steps;
  if (fraction <= 0 || fraction > 1) throw Error(cited(text) + " must be above 0% and at most 100%");
  return fraction;
}

Amount parse_amount(std::string_view text) {
  if (text.find('%') != std::string_view::npos) return {.fraction = parse_percentage(text)};
  const std::string advice = R"(; write a size such as "1.5GiB" or a percentage such as "50%")";
  if (!scaled(text, size_units)) throw Error(cited(text) + " is not an amount of memory" + advice);
  // So small a size is a forgotten unit, or a 0 that was meant as "no limit".
  const Bytes size = parse_size(text);
  if (size < smallest_amount) throw Error(cited(text) + " is less than " + format_size(smallest_amount) + advice);
  return {.bytes = size};
}

int parse_priority(std::string_view text) {
  if (looks_numeric(text)) return parse_integer(text, -100, 100);
  return priority_values.at(choose(text, priority_names, "a number from -100 to 100"));
}

double parse_number(std::string_view text, double least, double most) {
  const auto quantity = split(text);
  if (quantity && quantity->unit.empty() && quantity->number >= least && quantity->number <= most) {
    return quantity->number;
  }
  throw Error(cited(text) + " is not a number from " + format_number(least) + " to " + format_number(most));
}

int parse_integer(std::string_view text, int least, int most) {
  const double number = parse_number(text, least, most);
  if (number != std::floor(number)) throw Error(cited(text) + " is not a whole number");
  return static_cast<int>(number);
}

std::string format_size(Bytes size) { return size.count == 0 ? "0B" : in_largest_unit(size.count, size_units); }

std::string format_duration(Duration duration) {
  return duration.count() <= 0 ? "0s" : in_largest_unit(static_cast<std::uint64_t>(duration.count()), time_units);
}

std::string format_percentage(double fraction) {
  return format_number(std::round(fraction * percentage_steps) / (percentage_steps / 100)) + '%';
}

std::string format_amount(const Amount& amount) {
  return amount.fraction > 0 ? format_percentage(amount.fraction) : format_size(amount.bytes);
}

std::string format_priority(int priority) {
  for (std::size_t i = 0; i < priority_values.size(); ++i) {
    if (priority_values[i] == priority) return std::string(priority_names[i]);
  }
  return std::to_string(priority);
}

std::string format_number(double number) {
  std::array<char, 400> digits{};  // enough for any double
  return {digits.data(),
          std::to_chars(digits.data(), digits.data() + digits.size(), number, std::chars_format::fixed).ptr};
}

}  // namespace cugate::config
