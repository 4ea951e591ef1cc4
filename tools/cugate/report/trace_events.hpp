// Writes the JSON of the Trace Event Format. A log gives millions of events, so each goes straight into one buffer.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <variant>

#include "tools/cugate/report/output.hpp"
#include "tools/cugate/report/scope.hpp"

namespace cugate::report {

class TraceEvents {
 public:
  struct Thread {
    std::int64_t pid = 0, tid = 0;
  };
  struct Json {
    std::string_view text;
  };
  using Member = std::pair<std::string_view, std::variant<std::int64_t, std::string_view, Json>>;
  using Members = std::initializer_list<Member>;

  explicit TraceEvents(Output& output) : output_(output) {}

  // `more` are members of the event itself, such as a slice's length.
  void write(char phase, std::string_view name, Thread thread, Time time, Members arguments, Members more = {});
  // Whether there was any event.
  bool finish();

 private:
  Output& output_;
  std::string buffer_;
  bool begun_ = false;
};

}  // namespace cugate::report
