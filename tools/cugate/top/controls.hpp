// What the keys do to a process, and the line that asks about it and reports on it.
#pragma once

#include <future>

#include "tools/cugate/live/who.hpp"
#include "tools/cugate/text/line.hpp"

namespace cugate::top {

class Controls {
 public:
  // While it does, every key is for answer().
  bool asking() const { return question_ != Question::none; }
  void answer(int key);
  // For '+', '-', 'c' and 'e'. `process` is in `snapshot`.
  void begin(int key, const live::Snapshot& snapshot, const live::Process& process);

  void tell(std::string_view message, text::Tone tone = text::Tone::bad);
  void dismiss() { message_.reset(); }
  // A question, or the latest news.
  std::optional<text::Line> line();
  bool busy() const { return eviction_.valid(); }

 private:
  enum class Question { none, change, evict };

  void change(const std::string& assignment);
  void evict();

  Question question_ = Question::none;
  std::string typed_;
  // As they were when the key was pressed, so that an answer never reaches whoever is selected by then.
  live::Snapshot snapshot_;
  live::Process process_;

  std::optional<text::Line> message_;
  base::Time message_until_{};
  std::future<std::string> eviction_;
};

}  // namespace cugate::top
