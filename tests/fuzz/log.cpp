// A log file, through `cugate log` and each form of `cugate report`.
#include "tests/fuzz/fuzz.hpp"
#include "tools/cugate/records/reader.hpp"
#include "tools/cugate/records/wording.hpp"
#include "tools/cugate/report/builder.hpp"
#include "tools/cugate/report/forms.hpp"
#include "tools/cugate/report/perfetto.hpp"

namespace cugate::fuzz {

void log_file(std::string_view input) {
  const report::Scope scope({});
  records::Reader reader(write_file("program.jsonl", input).parent_path(), scope.reading());
  records::LineMaker maker;
  report::Builder builder(scope);
  report::AccountBuilder by_user(scope);
  report::Output output("/dev/null");
  report::Perfetto trace(scope, output);
  while (const records::Record* record = reader.next()) {
    text::Line line;
    maker.append(line, *record);
    const std::string shown = line.render(false);
    require(is_one_line(std::string_view(shown).substr(0, shown.size() - 1)), "a record is shown in one line");
    builder.add(*record);
    by_user.add(*record);
    trace.add(*record);
  }
  trace.finish();
  if (builder.empty()) return;
  constexpr std::size_t rows = 20;
  write_text(builder.summary(), rows, "", output);
  write_html(builder.summary(), rows, "", output);
  if (by_user.empty()) return;
  const report::Accounts accounts = by_user.finish();
  write_text(accounts, rows, "", output);
  write_html(accounts, rows, "", output);
  write_json(accounts, "", output);
}

}  // namespace cugate::fuzz
