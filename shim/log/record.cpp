#include "shim/log/record.hpp"

#include <fmt/format.h>
#include <rapidjson/memorystream.h>

#include <cmath>

#include "shim/log/json.hpp"

namespace cugate::log {
namespace {

void append_string(std::string& json, std::string_view text) {
  JsonOutput output{json};
  JsonWriter writer(output);
  write_text(writer, text);
}

}  // namespace

std::string valid_utf8(std::string_view bytes) {
  std::string text;
  while (!bytes.empty()) {
    rapidjson::MemoryStream stream(bytes.data(), bytes.size());
    unsigned code = 0;
    const bool valid = rapidjson::UTF8<>::Decode(stream, &code);
    text += valid ? bytes.substr(0, stream.Tell()) : "\ufffd";
    bytes.remove_prefix(valid ? stream.Tell() : 1);
  }
  return text;
}

Fields& Fields::raw(std::string_view key, std::string_view json) {
  if (!members_.empty()) members_ += ',';
  append_string(members_, key);
  members_.append(":").append(json);
  return *this;
}

Fields& Fields::text(std::string_view key, std::string_view value) {
  append_string(raw(key, {}).members_, value);
  return *this;
}

Fields& Fields::flag(std::string_view key, bool value) { return raw(key, value ? "true" : "false"); }

Fields& Fields::real(std::string_view key, double value) {
  return raw(key, std::isfinite(value) ? fmt::format("{}", value) : "null");
}

Fields& Fields::object(std::string_view key, const Fields& value) { return raw(key, '{' + value.members_ + '}'); }

Fields& Fields::list(std::string_view key, std::span<const Fields> values) {
  std::string json;
  for (const Fields& value : values) json.append(json.empty() ? "{" : ",{").append(value.members_).append("}");
  return raw(key, '[' + json + ']');
}

}  // namespace cugate::log
