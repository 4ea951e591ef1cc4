// A summary or the users' accounts, in each form. `remark` says what could not be read, if anything.
#pragma once

#include "tools/cugate/report/accounts.hpp"
#include "tools/cugate/report/output.hpp"
#include "tools/cugate/report/summary.hpp"

namespace cugate::report {

void write_text(const Summary& summary, std::size_t most_rows, const std::string& remark, Output& output);
void write_text(const Accounts& accounts, std::size_t most_rows, const std::string& remark, Output& output);

// One page that needs no network, and is under 10 MB.
void write_html(const Summary& summary, std::size_t most_rows, const std::string& remark, Output& output);
void write_html(const Accounts& accounts, std::size_t most_rows, const std::string& remark, Output& output);

void write_json(const Accounts& accounts, const std::string& remark, Output& output);

}  // namespace cugate::report
