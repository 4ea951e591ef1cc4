#include "tools/cugate/commands/setup.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <iostream>
#include <set>
#include <sstream>

#include "config/text.hpp"
#include "tools/cugate/common/failure.hpp"
#include "tools/cugate/common/launch.hpp"
#include "tools/cugate/setup/plan.hpp"
#include "tools/cugate/text/output.hpp"

namespace cugate::command {
namespace {

using text::Line;
using text::Tone;

setup::Plan make_plan(const SetupOptions& options) {
  const std::string group = options.group.empty() ? setup::group_in_use() : std::string(config::trimmed(options.group));
  setup::Plan plan;
  plan_group(plan, group, options.users);
  plan_sharing(plan, group);
  plan_earlier_services(plan, group);
  if (options.logins) plan_logins(plan, installed_library());
  for (const std::string& service : std::set(options.services.begin(), options.services.end())) {
    plan_service(plan, service, group, installed_library());
  }
  return plan;
}

void print_steps(const setup::Plan& plan) {
  for (const setup::Step& step : plan.steps) {
    text::print(Line(step.summary, Tone::strong));
    std::istringstream lines(step.text);
    for (std::string line; std::getline(lines, line);) text::print(Line(line.empty() ? "" : "    " + line, Tone::dim));
  }
  text::print("\n");
  text::flush();
}

void ask_for_consent() {
  if (isatty(STDIN_FILENO) == 0) throw Failure(usage_status, "nothing was changed; without a terminal, add --yes");
  std::cerr << "Make these changes? (y/n) ";
  std::string answer;
  std::getline(std::cin, answer);
  answer = config::folded(answer);
  if (answer != "y" && answer != "yes") throw Failure(1, "nothing was changed");
}

void apply_steps(const setup::Plan& plan, bool consented) {
  if (geteuid() != 0) throw Failure(1, "nothing was changed; only root can do this, so run it with sudo");
  if (!consented) ask_for_consent();
  umask(022);  // every user reads what is written here
  for (const setup::Step& step : plan.steps) step.apply();
}

}  // namespace

void set_up(const SetupOptions& options) {
  const setup::Plan plan = make_plan(options);
  if (plan.steps.empty()) {
    text::print(Line("Nothing to change: this machine is set up.", Tone::good));
  } else if (print_steps(plan); options.dry_run) {
    text::print(Line(plan.afterwards.empty() ? "Nothing was changed." : "Nothing was changed. After a real run:"));
  } else {
    apply_steps(plan, options.yes);
    text::print(Line("Done.", Tone::good));
  }
  for (const std::string& task : plan.afterwards) text::print(Line("- " + task));
}

}  // namespace cugate::command
