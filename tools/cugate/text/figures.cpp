#include "tools/cugate/text/figures.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <ctime>

#include "shim/base/bytes.hpp"

namespace cugate::text {
namespace {

std::string short_number(double value) {
  std::string digits = fmt::format("{:.{}f}", value, value < 99.95 ? 1 : 0);
  if (digits.ends_with(".0")) digits.resize(digits.size() - 2);
  return digits;
}

std::string local(std::chrono::sys_time<std::chrono::microseconds> time, const char* format) {
  const std::time_t seconds = std::chrono::floor<std::chrono::seconds>(time).time_since_epoch().count();
  std::tm fields{};
  localtime_r(&seconds, &fields);
  std::array<char, 64> text{};
  return {text.data(), std::strftime(text.data(), text.size(), format, &fields)};
}

}  // namespace

std::string size(std::uint64_t bytes) { return base::to_text({bytes}); }

std::string short_size(std::uint64_t bytes) {
  std::string text = size(bytes);
  const std::size_t space = text.find(' ');
  return text.erase(space, 1).substr(0, space + 1);
}

std::string duration(std::chrono::microseconds duration) {
  const std::int64_t us = std::max<std::int64_t>(duration.count(), 0);
  if (us == 0) return "0 s";
  if (us < 1000) return fmt::format("{} us", us);
  if (us < 999'500) return short_number(static_cast<double>(us) / 1e3) + " ms";
  if (us < 99'950'000) return short_number(static_cast<double>(us) / 1e6) + " s";
  const std::int64_t seconds = (us / 500'000 + 1) / 2, minutes = seconds / 60, hours = minutes / 60;
  if (hours == 0) return fmt::format("{}m {}s", minutes, seconds % 60);
  if (hours < 24) return fmt::format("{}h {}m", hours, minutes % 60);
  return fmt::format("{}d {}h", hours / 24, hours % 24);
}

std::string percent(double fraction) {
  if (!(fraction > 0)) return "0%";
  return fraction < 0.005 ? "<1%" : fmt::format("{:.0f}%", fraction * 100);
}

std::string count(std::int64_t number) {
  std::string digits = std::to_string(number);
  for (std::size_t end = digits.size(); end > (number < 0 ? 4U : 3U); end -= 3) digits.insert(end - 3, 1, ',');
  return digits;
}

std::string counted(std::int64_t number, std::string_view one, std::string_view many) {
  return count(number).append(" ").append(number == 1 ? one : many);
}

std::string date_and_time(std::chrono::sys_time<std::chrono::microseconds> time) { return local(time, "%F %T"); }

std::string time_of_day(std::chrono::sys_time<std::chrono::microseconds> time) { return local(time, "%T"); }

std::string short_uuid(std::string_view uuid) { return std::string(uuid.substr(0, uuid.find('-', 4))); }

}  // namespace cugate::text
