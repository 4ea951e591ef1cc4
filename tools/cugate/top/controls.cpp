#include "tools/cugate/top/controls.hpp"

#include <thread>

#include "config/settings.hpp"
#include "config/text.hpp"
#include "tools/cugate/live/change.hpp"
#include "tools/cugate/live/eviction.hpp"
#include "tools/cugate/passwd/users.hpp"
#include "tools/cugate/top/screen.hpp"

namespace cugate::top {
namespace {

using namespace std::chrono_literals;
using text::Line;
using text::Tone;

constexpr auto message_time = 8s;
constexpr std::size_t longest_answer = 60;

// The nearest named level above or below.
std::optional<int> next_priority(int priority, int direction) {
  static_assert(config::low_priority == -config::high_priority);
  for (const int level : {config::low_priority, config::normal_priority, config::high_priority}) {
    if (level > priority * direction) return level * direction;
  }
  return std::nullopt;
}

}  // namespace

void Controls::begin(int key, const live::Snapshot& snapshot, const live::Process& process) {
  try {
    require_own(process);
  } catch (const std::runtime_error& error) {
    return tell(error.what());
  }
  snapshot_ = snapshot;
  process_ = process;
  typed_.clear();
  if (key == 'c' || key == 'e') {
    question_ = key == 'c' ? Question::change : Question::evict;
  } else if (const auto priority = next_priority(process.priority, key == '+' ? 1 : -1)) {
    change("priority=" + config::format_priority(*priority));
  } else {
    tell(
        process.title() + " already has priority " + config::format_priority(process.priority) + "; c takes any number",
        Tone::plain);
  }
}

void Controls::answer(int key) {
  if (question_ == Question::evict) {
    question_ = Question::none;
    if (key == 'y' || key == 'Y') evict();
    return;
  }
  if (key == enter || key == escape) question_ = Question::none;
  if (key == enter && !config::trimmed(typed_).empty()) change(typed_);
  if (key == backspace && !typed_.empty()) typed_.pop_back();
  if (key >= ' ' && key <= '~' && typed_.size() < longest_answer) typed_ += static_cast<char>(key);
}

void Controls::change(const std::string& assignment) {
  try {
    tell(live::apply({live::parse_change(assignment)}, places_of(snapshot_, process_)), Tone::good);
  } catch (const std::runtime_error& error) {
    tell(error.what());
  }
}

// An eviction can take seconds. The thread is detached so that quitting does not wait for it.
void Controls::evict() {
  std::packaged_task task([snapshot = snapshot_, process = process_, actor = passwd::actor()] {
    return live::evict(places_of(snapshot, process), actor);
  });
  eviction_ = task.get_future();
  std::thread(std::move(task)).detach();
  tell("Asked " + process_.title() + " to give memory back...", Tone::plain);
}

void Controls::tell(std::string_view message, Tone tone) {
  message_ = Line(message, tone);
  message_until_ = base::now() + message_time;
}

std::optional<Line> Controls::line() {
  if (busy() && eviction_.wait_for(0s) == std::future_status::ready) {
    try {
      tell(eviction_.get(), Tone::good);
    } catch (const std::runtime_error& error) {
      tell(error.what());
    }
  }
  if (question_ == Question::evict)
    return Line("Ask " + process_.title() + " to give memory back? (y/n)", Tone::warning);
  if (question_ == Question::change) {
    Line prompt = Line("Change " + process_.title() + ": ", Tone::warning).add(typed_).add("_", Tone::strong);
    return typed_.empty() ? prompt.add(" priority=20, weight=2, max_share=30%, memory_limit=8GiB", Tone::dim) : prompt;
  }
  return base::now() < message_until_ || busy() ? message_ : std::nullopt;
}

}  // namespace cugate::top
