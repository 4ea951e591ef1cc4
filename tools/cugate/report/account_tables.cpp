#include "tools/cugate/report/account_tables.hpp"

#include <fmt/format.h>

#include <cmath>

#include "tools/cugate/report/entries.hpp"

namespace cugate::report {
namespace {

constexpr std::int64_t widest_history = 28;

double waited(const Account& account) { return account.paused + account.memory_wait; }

double mean_memory(const Accounts& accounts, const Account& account) {
  return accounts.span.micros() > 0 ? account.memory / accounts.span.micros() : 0;
}

std::vector<const Account*> first_users(const Accounts& accounts, std::size_t most, Table& table) {
  std::vector<const Account*> users;
  users.reserve(accounts.users.size());
  for (const Account& account : accounts.users) users.push_back(&account);
  keep_first(users, most, table);
  return users;
}

Table user_table(const Accounts& accounts, std::size_t most) {
  using Kind = Table::Kind;
  Table table{"Users",
              {{"User", Kind::word},
               {"Processes", Kind::figure, 3},
               {"GPU time"},
               {"Share", Kind::portion},
               {"Unmeasured"},
               {"Mean memory", Kind::figure, 2},
               {"Peak"},
               {"GiB-hours", Kind::figure, 1},
               {"Paused"},
               {"Memory wait"},
               {"Failed", Kind::figure, 4}}};
  const double all = accounts.gpu();
  bool unmeasured = false;
  for (const Account* account : first_users(accounts, most, table)) {
    const double hours = account->memory / 0x1p30 / 3600e6;
    // One user's share of their own time says nothing, and would read as all of the GPU.
    const bool no_share = accounts.users.size() == 1 || (account->unmeasured > 0 && account->gpu == 0);
    unmeasured |= account->unmeasured > 0;
    table.rows.push_back({{account->user},
                          count(account->processes),
                          duration(account->gpu),
                          no_share ? Table::Entry{"-", 0} : percent(share(account->gpu, all)),
                          duration(account->unmeasured),
                          size(mean_memory(accounts, *account)),
                          size(account->memory_peak),
                          {hours >= 0.05 ? fmt::format("{:.1f}", hours) : "-", hours},
                          duration(account->paused),
                          duration(account->memory_wait),
                          account->failed_allocations > 0 ? count(account->failed_allocations) : Table::Entry{"-", 0}});
  }
  if (unmeasured) {
    table.note +=
        std::string(table.note.empty() ? "" : " ") +
        "Unmeasured is time with a permit, from logs of cugate 0.1.0, which lack GPU time. It is in no share.";
  }
  return table;
}

std::string blocker_name(const Account& account, const std::string& user) {
  return user.empty() ? "a user whose log was not read" : user == account.user ? "their own jobs" : user;
}

Table user_waits(const Accounts& accounts, std::size_t most) {
  struct Wait {
    std::string user, behind;
    double time;
  };
  std::vector<Wait> all;
  for (const Account& account : accounts.users) {
    for (const auto& [user, time] : account.behind) all.push_back({account.user, blocker_name(account, user), time});
    if (account.throttled > 0) all.push_back({account.user, "their max_share", account.throttled});
  }
  std::ranges::stable_sort(all, std::greater(), &Wait::time);
  Table table{"Who waited behind whom", {{"User", Table::Kind::word}, {"Behind", Table::Kind::word}, {"For"}}};
  keep_first(all, most, table);
  for (const auto& [user, behind, time] : all) table.rows.push_back({{user}, {behind}, duration(time)});
  return table;
}

// For each user, the mean of `field` in each run of `group` steps.
std::vector<std::vector<double>> means(const Accounts& accounts, const std::vector<const Account*>& users,
                                       std::int64_t group, double Step::*field) {
  const std::int64_t first = accounts.first_step(), last = accounts.last_step();
  std::vector<std::vector<double>> rows;
  for (const Account* account : users) {
    std::vector<double>& row = rows.emplace_back((last - first) / group + 1);
    for (const auto& [index, step] : account->steps) {
      const std::int64_t cell = (std::min(index, last) - first) / group, start = first + cell * group;
      const Span span{accounts.span_of(start).start, accounts.span_of(std::min(start + group - 1, last)).end};
      row[cell] += span.micros() > 0 ? step.*field / span.micros() : 0;
    }
  }
  return rows;
}

double highest(const std::vector<std::vector<double>>& rows) {
  double found = 0;
  for (const auto& row : rows) found = std::max(found, std::ranges::max(row));
  return found;
}

std::string blocks(const std::vector<double>& values, double full) {
  constexpr const char* levels[] = {"·", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  std::string text;
  for (const double value : values) text += levels[value > 0 ? std::max(1L, std::lround(8 * share(value, full))) : 0];
  return text;
}

}  // namespace

Cause sum_up(const Accounts& accounts) {
  const Account& first = accounts.users.front();
  const bool unmeasured = std::ranges::any_of(accounts.users, [](const Account& a) { return a.unmeasured > 0; });
  Cause cause{unmeasured ? "These logs do not have the GPU time that users received." : "Nobody received GPU time."};
  if (first.gpu > 0) {
    cause.sentence =
        first.user + " received " + as_duration(first.gpu) + " of GPU time" +
        (accounts.users.size() > 1 ? ", " + text::percent(share(first.gpu, accounts.gpu())) + " of all." : ".");
  }
  const Account& longest = *std::ranges::max_element(accounts.users, {}, waited);
  if (waited(longest) == 0) return cause;
  cause.detail = "The jobs of " + longest.user + " waited " + (accounts.users.size() > 1 ? "longest: " : "") +
                 as_duration(waited(longest)) + " in all";
  const auto blocker = std::ranges::max_element(longest.behind, {}, [](const auto& entry) { return entry.second; });
  if (longest.memory_wait > waited(longest) / 2) {
    cause.detail += ", mostly for memory";
  } else if (longest.throttled > waited(longest) / 2) {
    cause.detail += ", mostly held by their max_share";
  } else if (blocker != longest.behind.end() && blocker->second > waited(longest) / 2) {
    cause.detail += ", mostly behind " + blocker_name(longest, blocker->first);
  }
  cause.detail += '.';
  return cause;
}

std::string describe_span(const Accounts& accounts) {
  double processes = 0;
  for (const Account& account : accounts.users) processes += account.processes;
  return describe_span(accounts.span) + ", " + text::counted(whole(processes), "process", "processes") + " of " +
         text::counted(std::ssize(accounts.users), "user", "users") + " on " +
         text::counted(static_cast<std::int64_t>(accounts.gpus), "GPU", "GPUs");
}

std::vector<Table> make_tables(const Accounts& accounts, std::size_t most_rows) {
  std::vector<Table> tables{user_table(accounts, most_rows), user_waits(accounts, most_rows)};
  std::erase_if(tables, [](const Table& table) { return table.rows.empty(); });
  for (Table& table : tables) drop_empty_columns(table, true);
  return tables;
}

Table history_table(const Accounts& accounts, std::size_t most_rows) {
  Table table{"Over time",
              {{"User", Table::Kind::word}, {"GPU time", Table::Kind::prose}, {"Memory", Table::Kind::prose}}};
  const std::vector<const Account*> users = first_users(accounts, most_rows, table);
  const std::int64_t group = (accounts.last_step() - accounts.first_step()) / widest_history + 1;
  const auto gpu = means(accounts, users, group, &Step::gpu), memory = means(accounts, users, group, &Step::memory);
  const double most_gpu = highest(gpu), most_memory = highest(memory);
  for (std::size_t i = 0; i < users.size(); ++i) {
    table.rows.push_back(
        {{users[i]->user}, {most_gpu > 0 ? blocks(gpu[i], most_gpu) : ""}, {blocks(memory[i], most_memory)}});
  }
  table.note = "A block is " + text::duration(group * accounts.step) + ". A full one is " +
               (most_gpu > 0 ? text::percent(most_gpu) + " of a GPU, or " : "") + as_size(most_memory) + '.';
  drop_empty_columns(table, true);
  return table;
}

}  // namespace cugate::report
