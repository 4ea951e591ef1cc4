#include "tools/cugate/report/trace_events.hpp"

#include <utility>

#include "shim/log/json.hpp"

namespace cugate::report {
namespace {

constexpr std::size_t buffer_bytes = 256 << 10;

void write_members(log::JsonWriter& json, TraceEvents::Members members) {
  for (const auto& [key, value] : members) {
    json.Key(key.data(), static_cast<rapidjson::SizeType>(key.size()));
    if (const auto* number = std::get_if<std::int64_t>(&value)) json.Int64(*number);
    if (const auto* text = std::get_if<std::string_view>(&value)) log::write_text(json, *text);
    if (const auto* raw = std::get_if<TraceEvents::Json>(&value)) {
      json.RawValue(raw->text.data(), raw->text.size(), rapidjson::kObjectType);
    }
  }
}

}  // namespace

void TraceEvents::write(char phase, std::string_view name, Thread thread, Time time, Members arguments, Members more) {
  if (std::exchange(begun_, true)) {
    buffer_ += ",\n";
  } else {
    buffer_ += "{\"displayTimeUnit\":\"ms\",\"traceEvents\":[\n";
  }
  log::JsonOutput output{buffer_};
  log::JsonWriter json(output);
  json.StartObject();
  write_members(json, {{"ph", std::string_view(&phase, 1)}, {"name", name}, {"ts", time.time_since_epoch().count()}});
  write_members(json, {{"pid", thread.pid}, {"tid", thread.tid}});
  write_members(json, more);
  json.Key("args");
  json.StartObject();
  write_members(json, arguments);
  json.EndObject();
  json.EndObject();
  if (buffer_.size() < buffer_bytes) return;
  output_.write(buffer_);
  buffer_.clear();
}

bool TraceEvents::finish() {
  if (begun_) output_.write(buffer_ += "\n]}\n");
  return begun_;
}

}  // namespace cugate::report
