// The quantities that settings are made of.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

#include "config/error.hpp"
#include "shim/base/bytes.hpp"

namespace cugate::config {

using Duration = std::chrono::nanoseconds;

using base::Bytes;

// A size, or a percentage of some whole. At most one of the two is not zero.
struct Amount {
  Bytes bytes;
  double fraction = 0;

  Bytes of(Bytes whole) const {
    return fraction > 0 ? Bytes{static_cast<std::uint64_t>(fraction * static_cast<double>(whole.count))} : bytes;
  }
  bool operator==(const Amount&) const = default;
};

// These take any letter case and stray spaces, and throw an Error that says what was expected.
Bytes parse_size(std::string_view text);         // "4GiB", "4 GB", "0.5g", "1024": every unit is a power of 1024
Duration parse_duration(std::string_view text);  // "100us", "1.5 s", "1h30m", "0"
double parse_percentage(std::string_view text);  // "30%" is 0.3; above 0 and at most 1
Amount parse_amount(std::string_view text);      // a percentage, or a size of at least 1 MiB
int parse_priority(std::string_view text);       // low, normal, high, or -100..100
double parse_number(std::string_view text, double least, double most);
int parse_integer(std::string_view text, int least, int most);

// Exact: parsing the result gives the value back.
std::string format_size(Bytes size);
std::string format_duration(Duration duration);
std::string format_percentage(double fraction);
std::string format_amount(const Amount& amount);
std::string format_priority(int priority);
std::string format_number(double number);

}  // namespace cugate::config
