// The value of --every.
#pragma once

#include "config/units.hpp"

namespace cugate::command {

inline std::chrono::microseconds parse_period(const std::string& text, const std::string& most = "1d") {
  // Processes update their totals this often.
  constexpr config::Duration shortest = std::chrono::milliseconds(100);
  try {
    const config::Duration period = config::parse_duration(text);
    if (period >= shortest && period <= config::parse_duration(most))
      return std::chrono::floor<std::chrono::microseconds>(period);
    throw config::Error("the period must be from 100ms to " + most);
  } catch (const config::Error& error) {
    throw config::Error(std::string("--every: ") + error.what());
  }
}

}  // namespace cugate::command
