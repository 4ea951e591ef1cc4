// How doctor's test programs report. Each fact is a line `SUBJECT KEY VALUE` on stdout, written at once, so that a
// crash leaves the earlier ones. The subject is "driver" or a GPU's UUID.
#pragma once

#include <cstdio>
#include <stdexcept>
#include <string>

namespace cugate::doctor {

inline void tell(const std::string& subject, const char* key, const std::string& value) {
  std::printf("%s %s %s\n", subject.c_str(), key, value.c_str());
  std::fflush(stdout);
}

// Tells the step's result as `key`, or its failure as "`key`-error".
template <class Step>
bool attempt(const std::string& subject, const std::string& key, Step step) {
  tell("driver", "step", key);
  try {
    tell(subject, key.c_str(), step());
    return true;
  } catch (const std::runtime_error& error) {
    tell(subject, (key + "-error").c_str(), error.what());
    return false;
  }
}

}  // namespace cugate::doctor
