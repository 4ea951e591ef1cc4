// A value as it was written, in a file or elsewhere. Every scalar is kept as text, so one parser serves all sources.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "config/error.hpp"

namespace cugate::config {

struct Value {
  enum class Kind { scalar, list, table };
  Kind kind = Kind::scalar;
  std::string text;
  std::vector<Value> items;  // of a list or table, in the order of the file
  std::string key;           // of a table's item, as key_name() spells it
  unsigned line = 0;

  // Each throws an Error for another kind.
  const std::string& scalar() const;
  const std::vector<Value>& list() const;
  const std::vector<Value>& table() const;
};

// An Error that knows its line but not yet its file.
struct LineError : Error {
  LineError(unsigned at, const std::string& message) : Error(message), line(at) {}
  unsigned line;
};

// Calls read(), and puts the value's key before any error. The innermost value gives the line.
template <class Read>
auto within(const Value& value, const Read& read) {
  const auto named = [&](const Error& error) { return (value.key.empty() ? "" : value.key + ": ") + error.what(); };
  try {
    return read();
  } catch (const LineError& error) {
    throw LineError(error.line, named(error));
  } catch (const Error& error) {
    throw LineError(value.line, named(error));
  }
}

// A TOML file's top table. A KEY = VALUE line of bad syntax is added to `errors` and left out. Throws LineError for
// any other fault of syntax, since what follows it cannot be understood, and Error if the file cannot be read.
Value read_toml(const std::filesystem::path& file, std::vector<LineError>& errors);

}  // namespace cugate::config
