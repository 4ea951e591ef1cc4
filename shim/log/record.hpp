// One event of the log, built field by field by the thread that reports it. docs/logs.md lists the events and their
// fields.
#pragma once

#include <chrono>
#include <concepts>
#include <span>
#include <string>
#include <string_view>

namespace cugate::log {

inline constexpr int format_version = 1;

enum class Level { debug, info, warning, error, off };

// A JSON object. Any bytes are safe as text.
class Fields {
 public:
  Fields& text(std::string_view key, std::string_view value);
  Fields& flag(std::string_view key, bool value);
  Fields& real(std::string_view key, double value);
  Fields& object(std::string_view key, const Fields& value);
  Fields& list(std::string_view key, std::span<const Fields> values);
  Fields& number(std::string_view key, std::integral auto value) { return raw(key, std::to_string(value)); }
  // Written as whole microseconds; such keys end in `_us`.
  Fields& time(std::string_view key, std::chrono::nanoseconds value) { return number(key, value.count() / 1000); }

  // The members, without the braces.
  const std::string& members() const { return members_; }

 private:
  Fields& raw(std::string_view key, std::string_view json);

  std::string members_;
};

}  // namespace cugate::log
