// The one table of keys. Parsing, `describe`, suggestions and the test of the reference all read it.
#pragma once

#include <span>

#include "config/codecs.hpp"

namespace cugate::config {

// The table whose keys a profile takes too.
inline constexpr std::string_view process_table = "defaults";

struct Key {
  std::string_view table;
  std::string_view name;
  void (*read)(Settings& settings, const Value& value, const Context& context);
  std::string (*show)(const Settings& settings);  // empty: it has no value
  std::string_view variable;                      // overrides the files, if not empty
  bool settable = false;                          // by `cugate set`

  bool gpu_wide() const { return table == "gate" || table == "memory"; }
  // As in Settings::origins.
  std::string full_name() const;
};

std::span<const Key> keys();

// Null if the table has no such key.
const Key* find_key(std::string_view table, std::string_view name);

// The keys of a [[user]] rule besides `match`. They are in a table of their own, since no other source may set them.
std::span<const Key> user_keys();
const Key* find_user_key(std::string_view name);

// Whether it is one of the keys that choose a profile.
bool is_selector(std::string_view name);

// Says where a key that `table` lacks belongs, or which one it is close to. A profile's table is "profile".
std::string explain_unknown_key(std::string_view table, std::string_view name);

}  // namespace cugate::config
