#include "tools/cugate/commands/env.hpp"

#include "config/text.hpp"
#include "tools/cugate/common/failure.hpp"
#include "tools/cugate/text/output.hpp"
#include "tools/cugate/ucx/tune.hpp"

namespace cugate::command {
namespace {

std::string for_shell(const std::string& value) {
  constexpr std::string_view plain = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789%+,-./:=@_";
  if (value.find_first_not_of(plain) == std::string::npos) return value;
  std::string quoted = "'";
  for (const char c : value) quoted += c == '\'' ? "'\\''" : std::string(1, c);
  return quoted + '\'';
}

std::string for_systemd(const std::string& value) {
  std::string quoted = "\"";
  for (const char c : value) quoted.append(std::string_view("\"\\`$").find(c) != std::string::npos ? "\\" : "") += c;
  return quoted + '"';
}

struct Form {
  std::string_view name;
  std::string_view set, unset;               // how such a line starts; `unset` is empty where there is none
  std::string (*quote)(const std::string&);  // null: a value is the rest of its line
};

constexpr Form forms[] = {
    {"sh", "export ", "unset ", for_shell},
    {"docker", "", "", nullptr},
    {"systemd", "", "", for_systemd},
    {"slurm", "export ", "unset ", nullptr},
};

const Form& form_named(const std::string& name) {
  std::vector<std::string_view> names;
  for (const Form& form : forms) {
    if (form.name == name) return form;
    names.push_back(form.name);
  }
  throw Failure(usage_status,
                "--format: there is no form " + config::cited(name) + "; " + config::suggestion(name, names));
}

// Also what is set already, since the output may be for a container or a service that inherits nothing.
bool is_ours(const std::string& name, const EnvOptions& options) {
  constexpr std::string_view name_letters = "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";
  return (name.starts_with("CUGATE_") && name.find_first_not_of(name_letters) == std::string::npos) ||
         name == "LD_PRELOAD" || name == ucx::ratio_variable || name == "CUDA_MPS_CLIENT_PRIORITY" ||
         (name == "LD_LIBRARY_PATH" && options.simulate);
}

std::string line_for(const Form& form, const std::string& name, const std::string& value) {
  if (form.quote == nullptr && value.find_first_of("\r\n") != std::string::npos) {
    throw Failure(usage_status, name + " has a line break, which the " + std::string(form.name) + " form cannot hold");
  }
  return std::string(form.set) + name + '=' + (form.quote != nullptr ? form.quote(value) : value) + '\n';
}

}  // namespace

void show_env(const EnvOptions& options) {
  const Form& form = form_named(options.format);
  const Environment before = config::Sources::of_this_process().environment;
  const Launch launch =
      prepare_launch(options.flags, options.simulate, std::vector(options.command.empty() ? 0 : 1, options.command));
  // Printed only once whole: half an environment would still be taken up.
  std::string lines;
  for (const auto& [name, value] : launch.environment) {
    const auto old = before.find(name);
    if (is_ours(name, options) || old == before.end() || old->second != value) lines += line_for(form, name, value);
  }
  for (const auto& [name, value] : before) {
    if (!form.unset.empty() && !launch.environment.contains(name)) lines.append(form.unset).append(name) += '\n';
  }
  if (text::is_terminal() && !launch.environment.contains(ucx::note_variable)) {
    lines += "# " + text::safe(launch.ucx) + '\n';
  }
  text::print(lines);
}

}  // namespace cugate::command
