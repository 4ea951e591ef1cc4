#include "tools/cugate/commands/doctor.hpp"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>

#include "tools/cugate/common/failure.hpp"
#include "tools/cugate/doctor/gpus.hpp"
#include "tools/cugate/doctor/setup.hpp"
#include "tools/cugate/doctor/slices.hpp"
#include "tools/cugate/doctor/trial.hpp"
#include "tools/cugate/ucx/tune.hpp"

namespace cugate::command {
namespace {

namespace fs = std::filesystem;
using doctor::Findings;

// A doctor::Runner. The child has its own time limit, since a broken driver can block for ever.
std::string run_child(std::vector<std::string> words, const Environment& environment, const fs::path& stem) {
  constexpr unsigned limit_seconds = 120;
  std::vector<std::string> variables = assignments(environment);
  const std::vector<char*> arguments = null_terminated(words), pointers = null_terminated(variables);
  const std::string out = stem.string() + ".out", err = stem.string() + ".err";
  std::signal(SIGCHLD, SIG_DFL);
  const pid_t child = fork();
  if (child < 0) return std::string("could not start: ") + std::strerror(errno);
  if (child == 0) {
    dup2(open(out.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600), STDOUT_FILENO);
    dup2(open(err.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600), STDERR_FILENO);
    alarm(limit_seconds);
    execvpe(arguments[0], arguments.data(), pointers.data());
    _exit(127);
  }
  // Ctrl-C ends the child alone, so that the scratch directory is still removed.
  const auto on_interrupt = std::signal(SIGINT, SIG_IGN);
  int status = 0;
  waitpid(child, &status, 0);
  std::signal(SIGINT, on_interrupt);
  if (WIFEXITED(status)) return WEXITSTATUS(status) == 0 ? "" : "exited with " + std::to_string(WEXITSTATUS(status));
  if (WTERMSIG(status) == SIGINT) throw Failure(128 + SIGINT, "interrupted");
  if (WTERMSIG(status) == SIGALRM) return "did not end in " + std::to_string(limit_seconds) + " s";
  return std::string("died (") + strsignal(WTERMSIG(status)) + ')';
}

// Empty if there is none to preload.
fs::path check_library(Findings& findings, Environment& environment) {
  try {
    fs::path library = add_preload(environment);
    findings.ok("library", library.string() + ", for cugate " CUGATE_VERSION);
    return library;
  } catch (const Failure& failure) {
    findings.problem("library", failure);
    return {};
  }
}

}  // namespace

void run_doctor(const DoctorOptions& options) {
  config::Sources sources = sources_for(options.flags, {});
  if (options.simulate) add_simulator(sources.environment);
  Environment preloaded = sources.environment;

  Findings findings;
  findings.section("Installation");
  const bool has_library = !check_library(findings, preloaded).empty();
  const config::Settings settings = doctor::check_config(findings, sources);
  doctor::check_log(findings, settings.log);
  const fs::path ground = doctor::check_board_directory(findings);
  const std::string tuning = ucx::tune(sources, settings);  // before the snapshot starts NVML
  const live::Snapshot snapshot = live::take_snapshot();
  // A directory that is closed to this user has been reported above.
  if (access(snapshot.dir.c_str(), X_OK) == 0) {
    for (const std::string& problem : snapshot.problems) findings.problem("board", std::runtime_error(problem));
  }
  doctor::check_other_boards(findings, snapshot);

  const doctor::Trial trial(ground, run_child);
  doctor::Outcome outcome = has_library ? trial.probe(preloaded) : doctor::Outcome();
  trial.test_slices(sources.environment, doctor::gpus_for_slice_test(outcome, snapshot, settings), outcome);
  findings.section("Driver");
  doctor::check_driver(findings, outcome, trial.toolkit_release(sources.environment));
  findings.note("UCX", tuning);
  doctor::check_gpus(findings, snapshot, outcome, settings);
  if (has_library) doctor::check_interception(findings, outcome);

  if (findings.conclude() > 0) throw Failure(1, "doctor found problems; each has its fix above");
}

}  // namespace cugate::command
