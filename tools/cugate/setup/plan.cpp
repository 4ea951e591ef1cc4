#include "tools/cugate/setup/plan.hpp"

#include "shim/base/file.hpp"
#include "tools/cugate/text/replace_file.hpp"

namespace cugate::setup {

bool plan_file(Plan& plan, const std::filesystem::path& file, const std::string& text) {
  if (base::read_text(file) == text) return false;
  const auto write = [file, text] {
    std::filesystem::create_directories(file.parent_path());
    text::replace_file(file, text);
  };
  plan.steps.push_back({(std::filesystem::exists(file) ? "Replace " : "Write ") + file.string(), text, write});
  return true;
}

}  // namespace cugate::setup
