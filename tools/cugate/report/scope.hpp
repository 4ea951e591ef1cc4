// The part of the log that a report is about, and how records are read into it.
#pragma once

#include <algorithm>

#include "tools/cugate/records/filter.hpp"

namespace cugate::report {

using records::Duration;
using records::Record;
using records::Time;
using records::Value;

struct Span {
  Time start = Time::max();  // empty until it covers something
  Time end = Time::min();

  bool empty() const { return start > end; }
  double micros() const { return empty() ? 0 : static_cast<double>((end - start).count()); }
  Span within(const Span& other) const { return {std::max(start, other.start), std::min(end, other.end)}; }
  void cover(const Span& other) { *this = {std::min(start, other.start), std::max(end, other.end)}; }
};

// A count, a size or a time. Sums are doubles, which no log can overflow.
inline double amount(Value value) { return std::max(value.real(), 0.0); }

// The interval that a record sums up, or else its moment.
inline Span span_of(const Record& record) {
  const Duration interval(std::max<std::int64_t>(record["interval_us"].number(), 0));
  return {record.time - std::min(interval, record.time.time_since_epoch()), record.time};
}

// How long the process was held up for memory, before this record.
inline Duration memory_wait_of(const Record& record) {
  const double moving = record.event == "restore" ? amount(record["duration_us"]) : 0;
  return Duration(static_cast<std::int64_t>(amount(record["waited_us"]) + moving));
}

class Scope {
 public:
  explicit Scope(records::Filter chosen) : chosen_(std::move(chosen)) {}

  // An idle process writes a sample only this often.
  static constexpr Duration longest_silence = std::chrono::seconds(62);

  // What to read. The records around the window tell who was silent in it, and a process's neighbours are part of its
  // story.
  records::Filter reading() const {
    const Time until = chosen_.until == Time::max() ? chosen_.until : chosen_.until + longest_silence;
    const Time since = chosen_.since == Time::min() ? chosen_.since : chosen_.since - longest_silence;
    return {.since = since, .until = until};
  }

  Span window() const { return {chosen_.since, chosen_.until}; }

  // The part of a record's span that is in the window. An interval that only touches it is outside.
  Span clip(const Span& span) const {
    const Span part = span.within(window());
    return part.micros() == 0 && span.micros() > 0 ? Span{} : part;
  }

  bool shows(const Record& record) const { return chosen_.accepts_process(record); }

  // The figures always come from all records: without the samples, nobody would seem to have waited.
  bool lists(const Record& record) const {
    const auto& events = chosen_.events;
    return shows(record) && (events.empty() || std::find(events.begin(), events.end(), record.event) != events.end());
  }

 private:
  records::Filter chosen_;
};

}  // namespace cugate::report
