#include "tools/cugate/commands/log.hpp"

#include <algorithm>

#include "config/text.hpp"
#include "config/units.hpp"
#include "tools/cugate/records/tail.hpp"
#include "tools/cugate/records/wording.hpp"
#include "tools/cugate/text/figures.hpp"
#include "tools/cugate/text/output.hpp"

namespace cugate::command {
namespace {

using namespace std::chrono_literals;
using records::Reader;

constexpr int most_lines = 100'000;
constexpr int lines_before_following = 20;
// Processes write their records out a little after they happen.
constexpr records::Duration write_lag = 2s;

class Printer {
 public:
  explicit Printer(bool json) : json_(json) {}

  void print(const records::Record& record) {
    if (json_) {
      text::print(record.line);
      text::print("\n");
      return;
    }
    const auto milliseconds = record.time.time_since_epoch() / 1ms % 1000;
    text::Line line(text::date_and_time(record.time) + '.' + std::to_string(1000 + milliseconds).substr(1) + ' ',
                    text::Tone::dim);
    maker_.append(line, record);
    text::print(line);
  }

 private:
  bool json_;
  records::LineMaker maker_;
};

std::optional<std::size_t> wanted_lines(const LogOptions& options) {
  if (options.lines.empty()) {
    const bool watching = options.follow && text::is_terminal() && options.selection.filter.since.empty();
    return watching ? std::optional<std::size_t>(lines_before_following) : std::nullopt;
  }
  if (config::folded(options.lines) == "all") return std::nullopt;
  try {
    return config::parse_integer(options.lines, 0, most_lines);
  } catch (const config::Error& error) {
    throw config::Error(std::string("--lines: ") + error.what());
  }
}

// These two return whether the reader had any record.
bool print_all(Reader& reader, Printer& printer) {
  bool any = false;
  for (; const records::Record* record = reader.next(); any = true) printer.print(*record);
  return any;
}

bool print_last(Reader& reader, Printer& printer, std::size_t count) {
  bool any = false;
  records::Tail tail(count);
  for (; const records::Record* record = reader.next(); any = true) tail.add(*record);
  tail.replay([&](const records::Record& record) { printer.print(record); });
  return any;
}

// It polls, since inotify sees nothing on the network disks that hold many homes.
void follow(Reader& reader, Printer& printer) {
  std::chrono::milliseconds rest = 100ms;
  while (records::now() - write_lag <= reader.filter().until) {
    const records::Problems problems = reader.take_problems();
    if (const std::string note = skipped_note(problems); !note.empty()) text::say(note);
    for (const std::string& refusal : problems.refusals) text::say(refusal);
    text::idle(rest);
    const auto start = std::chrono::steady_clock::now();
    reader.refresh();
    // However many files there are, looking takes a twentieth of the time.
    const auto cost = std::chrono::ceil<std::chrono::milliseconds>(std::chrono::steady_clock::now() - start);
    rest = std::clamp<std::chrono::milliseconds>(20 * cost, 100ms, 2s);
    print_all(reader, printer);
  }
}

}  // namespace

void show_log(const LogOptions& options) {
  const std::optional<std::size_t> lines = wanted_lines(options);
  records::Filter filter = parse_filter(options.selection.filter, records::now());
  filter.routine = options.samples || options.json || !filter.events.empty();
  Reader reader(find_logs(options.selection), filter, options.follow ? Reader::Mode::follow : Reader::Mode::once);
  Printer printer(options.json);
  const bool any = lines ? print_last(reader, printer, *lines) : print_all(reader, printer);
  const bool worth_a_hint = options.follow ? !reader.has_logs() : !any;
  if (worth_a_hint && reader.problems().refusals.empty()) {
    text::say(empty_hint(reader, filter) + (filter.routine || !reader.has_logs() ? "" : "; --samples shows more"));
  }
  if (options.follow) follow(reader, printer);
  finish_reading(reader);
}

}  // namespace cugate::command
