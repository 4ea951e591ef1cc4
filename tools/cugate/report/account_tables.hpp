// The accounts in words and tables, as the text and the page both show them.
#pragma once

#include "tools/cugate/report/accounts.hpp"
#include "tools/cugate/report/cause.hpp"
#include "tools/cugate/report/tables.hpp"

namespace cugate::report {

// Who received most, and who waited most.
Cause sum_up(const Accounts& accounts);

// "2026-01-31 03:10:00 to 03:20:00 (10m 0s), 5 processes of 2 users on 1 GPU".
std::string describe_span(const Accounts& accounts);

std::vector<Table> make_tables(const Accounts& accounts, std::size_t most_rows);

// Each user's GPU time and memory as a row of blocks, for text. The page draws them.
Table history_table(const Accounts& accounts, std::size_t most_rows);

}  // namespace cugate::report
