#include "shim/base/script.hpp"

#include <algorithm>

#include "shim/base/file.hpp"

namespace cugate::base {
namespace {

// Each list holds words between spaces.
struct Interpreter {
  std::string_view programs;  // without a version
  std::string_view naming;    // options whose value is the script
  std::string_view stopping;  // options after which there is no script
  std::string_view valued;    // other options that take a value
  bool clusters = true;       // "-uc" is "-u -c"
};

constexpr Interpreter interpreters[] = {
    {" python pypy platform-python ", " -m ", " -c ", " -W -X --check-hash-based-pycs "},
    {" sh bash dash zsh ksh ", "", " -c -s ", " -o -O --rcfile --init-file "},
    {" node nodejs ", "", " -e -p --eval --print ", " -r -C --require --import --loader --conditions --title "},
    {" julia ", "", " -e -E --eval --print ",
     " -t -p -L -J -C -H --threads --procs --load --sysimage --cpu-target --home --machine-file "},
    {" R Rscript ", " -f --file ", " -e --args ", " -d -g "},
    {" java ", " -jar -m --module ", "",
     " -cp -classpath --class-path -p --module-path --upgrade-module-path --add-modules --add-opens --add-exports"
     " --add-reads --patch-module --limit-modules --enable-native-access --source ",
     false},
};

bool listed(std::string_view list, std::string_view word) {
  return word.find(' ') == std::string_view::npos && list.find(' ' + std::string(word) + ' ') != std::string_view::npos;
}

std::string base_name(std::string_view path) { return std::string(path.substr(path.rfind('/') + 1)); }

struct Option {
  std::string name;
  std::string_view value;  // if in the same argument
};

// Of a cluster, the first letter that matters.
Option read_option(const Interpreter& interpreter, std::string_view argument) {
  if (argument.starts_with("--") || !interpreter.clusters) {
    const std::size_t equals = std::min(argument.find('='), argument.size());
    return {std::string(argument.substr(0, equals)), argument.substr(std::min(equals + 1, argument.size()))};
  }
  for (std::size_t i = 1; i < argument.size(); ++i) {
    const std::string name{'-', argument[i]};
    if (listed(interpreter.naming, name) || listed(interpreter.stopping, name) || listed(interpreter.valued, name)) {
      return {name, argument.substr(i + 1)};
    }
  }
  return {};
}

std::string find_script(const Interpreter& interpreter, std::span<const std::string> arguments) {
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const std::string& argument = arguments[i];
    // Java's @file may hold the main class, and then the next word is already an argument.
    if (argument == "-" || argument.starts_with('@')) return {};
    if (!argument.starts_with('-') && !argument.starts_with('+')) return base_name(argument);
    Option option = read_option(interpreter, argument);
    if (listed(interpreter.stopping, option.name)) return {};
    const bool names = listed(interpreter.naming, option.name);
    if (!names && !listed(interpreter.valued, option.name)) continue;
    if (option.value.empty() && ++i < arguments.size()) option.value = arguments[i];
    if (names) return base_name(option.value);
  }
  return {};
}

}  // namespace

std::string script_of(std::string_view program, std::span<const std::string> arguments) {
  const std::string_view family = program.substr(0, program.find_first_of("0123456789"));
  for (const Interpreter& interpreter : interpreters) {
    if (listed(interpreter.programs, family)) return find_script(interpreter, arguments);
  }
  return {};
}

std::string executable_of(const std::string& process) {
  std::error_code hidden;
  const std::string name = std::filesystem::read_symlink("/proc/" + process + "/exe", hidden).filename();
  return name.substr(0, name.rfind(" (deleted)"));
}

std::vector<std::string> arguments_of(const std::string& process) {
  std::vector<std::string> words(1);
  for (const char c : read_text("/proc/" + process + "/cmdline")) {
    if (c == 0) {
      words.emplace_back();
    } else {
      words.back() += c;
    }
  }
  return words;
}

std::string program_of(std::span<const std::string> command) {
  return command.empty() ? "" : command.front().substr(0, command.front().find_first_of(" \t\r\n"));
}

}  // namespace cugate::base
