// How the library and the command write JSON: with RapidJSON, straight into a string.
#pragma once

#include <rapidjson/writer.h>

#include <string>
#include <string_view>

namespace cugate::log {

// A RapidJSON output stream that appends to `text`.
struct JsonOutput {
  using Ch = char;
  std::string& text;

  void Put(char byte) { text += byte; }  // NOLINT(readability-identifier-naming): RapidJSON names these
  static void Flush() {}                 // NOLINT(readability-identifier-naming)
};

using JsonWriter = rapidjson::Writer<JsonOutput>;

// With U+FFFD for each byte that is no part of a well-formed UTF-8 sequence.
std::string valid_utf8(std::string_view bytes);

// Writes any bytes as a string, or as a key.
template <class Writer>
void write_text(Writer& writer, std::string_view bytes) {
  const std::string text = valid_utf8(bytes);
  writer.String(text.c_str(), static_cast<rapidjson::SizeType>(text.size()));
}

}  // namespace cugate::log
