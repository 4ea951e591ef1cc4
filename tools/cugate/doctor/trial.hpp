// Runs the probe with a board, a log and a profile of its own, so that it pauses nobody and leaves nothing behind.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace cugate::doctor {

using Variables = std::map<std::string, std::string>;

// Runs a program to its end, with its output in STEM.out and STEM.err. Returns how it failed, or nothing.
using Runner = std::string (*)(std::vector<std::string> words, const Variables& environment,
                               const std::filesystem::path& stem);

// What the probe said about the driver or one GPU. A step gives `KEY`, or else `KEY-error`.
struct Facts {
  Variables values;

  bool has(const std::string& key) const { return values.contains(key); }
  std::string text(const std::string& key) const { return has(key) ? values.at(key) : ""; }
  long number(const std::string& key) const { return std::strtol(text(key).c_str(), nullptr, 10); }
  std::string error(const std::string& key) const { return text(key + "-error"); }
};

struct Outcome {
  Facts driver;
  std::map<std::string, Facts> gpus;  // by UUID
  std::string failure;                // how the probe ended, if badly
  std::vector<std::string> messages;  // its stderr, and the warnings in its log
  // From its log.
  std::string library_version;
  std::optional<long> launches;
};

class Trial {
 public:
  // Works in a directory that it makes under `ground`, and removes. Throws std::system_error.
  Trial(const std::filesystem::path& ground, Runner run);
  ~Trial();
  Trial(const Trial&) = delete;

  // `environment` has the preload.
  Outcome probe(Variables environment) const;
  // Adds the facts of slice_test.hpp for these GPUs. If the test program fails, that is their `slices-error`.
  void test_slices(Variables environment, const std::vector<std::string>& gpus, Outcome& outcome) const;
  // Of nvcc, such as "13.0". Empty if there is none.
  std::string toolkit_release(const Variables& environment) const;

 private:
  std::filesystem::path dir_;
  Runner run_;
};

}  // namespace cugate::doctor
