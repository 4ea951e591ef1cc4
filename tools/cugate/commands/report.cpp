#include "tools/cugate/commands/report.hpp"

#include "config/load.hpp"
#include "config/text.hpp"
#include "config/units.hpp"
#include "tools/cugate/common/failure.hpp"
#include "tools/cugate/report/builder.hpp"
#include "tools/cugate/report/forms.hpp"
#include "tools/cugate/report/perfetto.hpp"
#include "tools/cugate/report/progress.hpp"
#include "tools/cugate/text/output.hpp"

namespace cugate::command {
namespace {

enum class Format { text, html, perfetto };

Format format_of(const ReportOptions& options) {
  const std::string name = config::folded(options.format);
  const std::string extension = config::folded(std::filesystem::path(options.output).extension().native());
  if (name == "html" || (name.empty() && (extension == ".html" || extension == ".htm"))) return Format::html;
  if (name == "perfetto" || (name.empty() && extension == ".json")) return Format::perfetto;
  if (name == "text" || name.empty()) return Format::text;
  throw Failure(usage_status, "--format: " + config::cited(options.format) + " is not text, html or perfetto");
}

std::size_t rows_of(const ReportOptions& options, Format format) {
  constexpr int text_rows = 20, page_rows = 200, all_rows = 100'000;
  if (options.rows.empty()) return format == Format::text ? text_rows : page_rows;
  if (config::folded(options.rows) == "all") return all_rows;
  try {
    return config::parse_integer(options.rows, 1, all_rows);
  } catch (const config::Error& error) {
    throw config::Error(std::string("--rows: ") + error.what());
  }
}

void read_into(auto& sink, records::Reader& reader, Format format) {
  report::Progress progress(reader, format != Format::text);
  for (; const records::Record* record = reader.next(); progress.step()) sink.add(*record);
}

// Returns whether any record was in scope.
bool write_report(records::Reader& reader, const report::Scope& scope, Format format, std::size_t rows,
                  report::Output& output) {
  if (format == Format::perfetto) {
    report::Perfetto trace(scope, output);
    read_into(trace, reader, format);
    return trace.finish();
  }
  report::Builder builder(scope);
  if (scope.window().start != records::Time::min()) builder.read_headings(reader.dir());
  read_into(builder, reader, format);
  if (builder.empty()) return false;
  if (format == Format::text) {
    write_text(builder.summary(), rows, output);
  } else {
    const records::Problems& problems = reader.problems();
    write_html(builder.summary(), rows, problems.refusals.empty() ? skipped_note(problems) : problems.refusals[0],
               output);
  }
  return true;
}

}  // namespace

void show_report(const ReportOptions& options) {
  const Format format = format_of(options);
  const std::size_t rows = rows_of(options, format);
  report::Output output(options.output);
  if (format != Format::text && output.is_terminal()) {
    throw Failure(usage_status, std::string("name a file for the report, such as -o ") +
                                    (format == Format::html ? "report.html" : "trace.json"));
  }
  if (std::filesystem::path(options.output).extension() == ".jsonl") {
    throw Failure(usage_status, "--output: a .jsonl file is a log; name a .txt, .html or .json file");
  }
  const report::Scope scope(parse_filter(options.selection.filter, records::now()));
  const std::filesystem::path dir = options.selection.dir;
  records::Reader reader(dir.empty() ? config::load(config::Sources::of_this_process()).log.dir : dir, scope.reading());
  const bool written = write_report(reader, scope, format, rows, output);
  output.close();
  finish_reading(reader);
  if (written) return;
  // With the times that the user chose, which the reader above goes beyond.
  const std::string hint = empty_hint(open_log(options.selection));
  // A script that goes on to open the file must not find an old one.
  if (format != Format::text || output.is_file()) throw Failure(1, hint);
  text::say(hint);
}

}  // namespace cugate::command
