#include "tools/cugate/commands/config.hpp"

#include <cerrno>
#include <cstdio>

#include "config/layer.hpp"
#include "shim/base/message.hpp"
#include "tools/cugate/commands/config_warnings.hpp"
#include "tools/cugate/common/failure.hpp"

namespace cugate::command {
namespace {

namespace fs = std::filesystem;

constexpr const char* default_config =
#include "default_config.inc"
    ;

config::Sources sources_of(const ConfigOptions& options) {
  std::vector<std::string> words;
  for (const std::string_view word : config::fields_of(config::trimmed(options.command), ' ')) words.emplace_back(word);
  return sources_for(options.flags, options.command.empty() ? std::vector<std::string>() : words);
}

config::Sources sources_to_read(const ConfigOptions& options) {
  config::Sources sources = sources_of(options);
  // FILE is neither a flag nor a variable here, so the error must not blame one.
  if (options.flags.contains("--config") && !fs::exists(config::user_file(sources))) {
    throw Failure(usage_status, config::user_file(sources).string() + " does not exist");
  }
  if (!options.site) return sources;
  if (options.flags.contains("--config")) sources.system_file = config::user_file(sources);
  sources.environment["CUGATE_CONFIG"] = sources.system_file;
  return sources;
}

// As comments, since only the site's file may hold a rule.
void print_user_rule(const config::Settings& settings) {
  if (!settings.user_rule.empty()) {
    std::printf("\n# the [[user]] rule for you: %s\n", settings.user_rule.c_str());
    for (const config::Key& key : config::user_keys()) {
      const std::string value = key.show(settings);
      const char* unset = key.name == "max_min_share" ? R"("0%")" : R"("none")";
      std::printf("#   %s = %s\n", std::string(key.name).c_str(), value.empty() ? unset : value.c_str());
    }
  }
  for (const std::string& note : settings.notes) base::tell_user(note);
}

void print_files(const config::Settings& settings, const char* prefix, const char* verdict) {
  for (const fs::path& file : settings.files) {
    std::error_code unreachable;
    std::printf("%s%s: %s\n", prefix, config::printable(file.string()).c_str(),
                fs::exists(file, unreachable) ? verdict : "not present");
  }
}

}  // namespace

void config_check(const ConfigOptions& options) {
  const config::Sources sources = sources_to_read(options);
  const config::Layer system = config::read_system_layer(sources), user = config::read_user_layer(sources);
  const config::Settings settings = config::combine(system, user, sources);
  for (const std::string& warning : config_warnings(system, user, sources)) std::puts(warning.c_str());
  if (settings.errors.empty()) return print_files(settings, "", "ok");
  std::fflush(stdout);
  std::for_each(settings.errors.begin(), settings.errors.end() - 1, base::tell_user);
  throw config::Error(settings.errors.back());
}

// The output is itself a config that gives the same settings.
void config_show(const ConfigOptions& options) {
  const config::Settings settings = config::load(sources_to_read(options));
  print_files(settings, "# ", "read");
  std::printf("# profile: %s\n", settings.profile.empty() ? "none" : config::toml_string(settings.profile).c_str());
  std::string_view table;
  for (const config::Key& key : config::keys()) {
    const std::string value = key.show(settings);
    if (value.empty()) continue;
    if (key.table != table) std::printf("\n[%s]\n", std::string(table = key.table).c_str());
    std::printf("%-30s  # %s\n", std::string(key.name).append(" = ").append(value).c_str(),
                settings.origins.at(key.full_name()).where.c_str());
  }
  print_user_rule(settings);
}

void config_init(const ConfigOptions& options) {
  const fs::path file = config::user_file(sources_of(options));
  if (file.empty()) throw Failure(usage_status, "there is no home directory; name a file: cugate config init FILE");
  std::error_code error;
  fs::create_directories(file.parent_path(), error);
  std::FILE* stream = error ? nullptr : std::fopen(file.c_str(), "wx");
  if (stream == nullptr && !error && errno == EEXIST) {
    throw Failure(usage_status, file.string() + " already exists; edit it, or name another file");
  }
  if (stream == nullptr)
    throw std::system_error(error ? error.value() : errno, std::generic_category(), "cannot create " + file.string());
  const bool written = std::fputs(default_config, stream) >= 0;
  if (std::fclose(stream) != 0 || !written) {
    const int cause = errno;
    fs::remove(file, error);  // half a config would be read as a whole one
    throw std::system_error(cause, std::generic_category(), "cannot write " + file.string());
  }
  std::printf("wrote %s\n", config::printable(file.string()).c_str());
}

}  // namespace cugate::command
