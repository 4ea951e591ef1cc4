// A machine in a temporary directory: its own /etc, home and environment.
#pragma once

#include <cstdlib>
#include <fstream>

#include "config/load.hpp"
#include "config/text.hpp"
#include "tests/unit/catch.hpp"

namespace cugate::config {

struct Machine {
  std::filesystem::path root;
  Sources sources;

  Machine() {
    std::string pattern = std::filesystem::temp_directory_path() / "cugate-config-XXXXXX";
    REQUIRE(mkdtemp(pattern.data()) != nullptr);
    root = pattern;
    sources = {.environment = {{"HOME", root / "home"}},
               .system_file = root / "etc.toml",
               .working_directory = root,
               .host = "node7",
               .user = 1001,
               .groups = {1001},
               .accounts_directory = root};
  }
  Machine(const Machine&) = delete;
  ~Machine() { std::filesystem::remove_all(root); }

  std::filesystem::path write(const std::string& name, const std::string& text) const {
    std::filesystem::create_directories((root / name).parent_path());
    std::ofstream(root / name, std::ios::binary) << text;
    return root / name;
  }

  // The process and its ancestors. The first word of each line is its executable too.
  void run_as(std::initializer_list<std::string_view> lines) {
    sources.programs.clear();
    for (const std::string_view line : lines) {
      const std::vector<std::string_view> words = fields_of(line, ' ');
      sources.programs.push_back(Program::of(std::string(words[0]), {words.begin(), words.end()}));
    }
  }

  // With `text` as the user's file.
  Settings with(const std::string& text) {
    sources.environment["CUGATE_CONFIG"] = write("user.toml", text);
    return load(sources);
  }

  // Without the directory; empty if there is none.
  std::string error() const {
    try {
      load(sources);
      return {};
    } catch (const Error& error) {
      std::string message = error.what();
      const std::string prefix = root / "";
      for (std::size_t at = 0; (at = message.find(prefix)) != std::string::npos;) message.erase(at, prefix.size());
      return message;
    }
  }

  std::string error(const std::string& text) {
    sources.environment["CUGATE_CONFIG"] = write("user.toml", text);
    return error();
  }
};

inline bool same_values(const Settings& a, const Settings& b) {
  return a.gate == b.gate && a.memory == b.memory && a.log == b.log && a.process == b.process;
}

}  // namespace cugate::config
