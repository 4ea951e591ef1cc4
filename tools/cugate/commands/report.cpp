#include "tools/cugate/commands/report.hpp"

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

enum class Format { text, html, perfetto, json };

bool is_by_user(const ReportOptions& options) {
  const std::string subject = config::folded(options.by);
  if (subject == "user" || subject == "process") return subject == "user";
  throw Failure(usage_status, "--by: " + config::cited(options.by) + " is not process or user");
}

Format format_of(const ReportOptions& options, bool by_user) {
  const std::string name = config::folded(options.format);
  const std::string extension = config::folded(std::filesystem::path(options.output).extension().native());
  if (name == "html" || (name.empty() && (extension == ".html" || extension == ".htm"))) return Format::html;
  if (name == (by_user ? "json" : "perfetto") || (name.empty() && extension == ".json")) {
    return by_user ? Format::json : Format::perfetto;
  }
  if (name == "text" || name.empty()) return Format::text;
  throw Failure(usage_status, "--format: " + config::cited(options.format) + " is not text, html or " +
                                  (by_user ? "json" : "perfetto") + (name == "json" ? "; JSON needs --by user" : ""));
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

// These two return whether any record was in scope.
bool write_accounts(records::Reader& reader, const report::Scope& scope, Format format, std::size_t rows,
                    report::Output& output) {
  report::AccountBuilder builder(scope);
  read_into(builder, reader, format);
  if (builder.empty()) return false;
  const report::Accounts accounts = builder.finish();
  const std::string remark = left_out(reader.problems());
  if (format == Format::text) write_text(accounts, rows, remark, output);
  if (format == Format::html) write_html(accounts, rows, remark, output);
  if (format == Format::json) write_json(accounts, remark, output);
  return true;
}

bool write_report(records::Reader& reader, const report::Scope& scope, Format format, std::size_t rows,
                  report::Output& output) {
  if (format == Format::perfetto) {
    report::Perfetto trace(scope, output);
    read_into(trace, reader, format);
    return trace.finish();
  }
  report::Builder builder(scope);
  if (scope.window().start != records::Time::min()) {
    for (const std::filesystem::path& dir : reader.places().all()) builder.read_headings(dir);
  }
  read_into(builder, reader, format);
  if (builder.empty()) return false;
  if (format == Format::text) write_text(builder.summary(), rows, left_out(reader.problems()), output);
  if (format == Format::html) write_html(builder.summary(), rows, left_out(reader.problems()), output);
  return true;
}

}  // namespace

void show_report(const ReportOptions& options) {
  const bool by_user = is_by_user(options);
  if (by_user && !options.selection.filter.events.empty()) {
    throw Failure(usage_status, "--event: a report by user lists no events; leave it out");
  }
  const Format format = format_of(options, by_user);
  const std::size_t rows = rows_of(options, format);
  report::Output output(options.output);
  if ((format == Format::html || format == Format::perfetto) && output.is_terminal()) {
    throw Failure(usage_status, std::string("name a file for the report, such as -o ") +
                                    (format == Format::html ? "report.html" : "trace.json"));
  }
  if (std::filesystem::path(options.output).extension() == ".jsonl") {
    throw Failure(usage_status, "--output: a .jsonl file is a log; name a .txt, .html or .json file");
  }
  const records::Filter filter = parse_filter(options.selection.filter, records::now());
  const report::Scope scope(filter);
  records::Reader reader(find_logs(options.selection, by_user), scope.reading());
  const bool written = (by_user ? write_accounts : write_report)(reader, scope, format, rows, output);
  output.close();
  finish_reading(reader);
  if (written) return;
  // With the times that the user chose, which the reader above goes beyond.
  const std::string hint = empty_hint(reader, filter);
  // A script that goes on to open the file must not find an old one.
  if (format != Format::text || output.is_file()) throw Failure(1, hint);
  text::say(hint);
}

}  // namespace cugate::command
