// docs/report.md lists these fields. Scripts rely on them: add, but never rename or remove.
#include <cmath>

#include "shim/log/record.hpp"
#include "tools/cugate/report/forms.hpp"
#include "tools/cugate/report/words.hpp"

namespace cugate::report {
namespace {

std::int64_t rounded(double value) { return whole(std::round(value)); }

std::vector<log::Fields> steps_of(const Accounts& accounts, const Account& account) {
  std::vector<log::Fields> steps;
  for (const auto& [index, step] : account.steps) {
    const Span span = accounts.span_of(index);
    steps.emplace_back()
        .number("start_us", span.start.time_since_epoch().count())
        .number("length_us", rounded(span.micros()))
        .number("gpu_us", rounded(step.gpu))
        .number("memory", rounded(span.micros() > 0 ? step.memory / span.micros() : 0))
        .number("waited_us", rounded(step.waited));
  }
  return steps;
}

log::Fields account_fields(const Accounts& accounts, const Account& account, double all_gpu) {
  std::vector<log::Fields> behind;
  for (const auto& [user, time] : account.behind) behind.emplace_back().text("user", user).number("us", rounded(time));
  log::Fields fields;
  fields.text("user", account.user).number("processes", whole(account.processes));
  fields.number("gpu_us", rounded(account.gpu)).real("share", share(account.gpu, all_gpu));
  fields.number("unmeasured_us", rounded(account.unmeasured));
  fields.real("memory_byte_seconds", std::round(account.memory / 1e6))
      .number("memory_peak", whole(account.memory_peak));
  fields.number("paused_us", rounded(account.paused)).number("throttled_us", rounded(account.throttled));
  fields.number("memory_wait_us", rounded(account.memory_wait));
  fields.number("failed_allocations", whole(account.failed_allocations));
  return fields.list("behind", behind).list("steps", steps_of(accounts, account));
}

}  // namespace

void write_json(const Accounts& accounts, const std::string& remark, Output& output) {
  std::vector<log::Fields> users;
  users.reserve(accounts.users.size());
  const double all_gpu = accounts.gpu();
  for (const Account& account : accounts.users) users.push_back(account_fields(accounts, account, all_gpu));
  log::Fields fields;
  fields.number("start_us", accounts.span.start.time_since_epoch().count());
  fields.number("end_us", accounts.span.end.time_since_epoch().count());
  fields.number("step_us", accounts.step.count()).number("gpus", accounts.gpus).text("left_out", remark);
  output.write('{' + fields.list("users", users).members() + "}\n");
}

}  // namespace cugate::report
