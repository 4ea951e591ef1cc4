#include "tools/cugate/top/log_pane.hpp"

#include "config/error.hpp"
#include "tools/cugate/text/figures.hpp"
#include "tools/cugate/top/charts.hpp"

namespace cugate::top {
namespace {

using text::Line;
using text::Tone;

constexpr std::size_t most_lines = 5000;
constexpr int records_in_one_go = 50'000;
constexpr int shift_step = 16;

}  // namespace

LogPane::LogPane() {
  try {
    reader_.emplace(records::find_places(""), records::Filter{.since = records::now() - std::chrono::days(1)},
                    records::Reader::Mode::follow);
  } catch (const config::Error& error) {
    error_ = error.what();
    loading_ = false;
  }
}

void LogPane::update() {
  if (!reader_) return;
  if (!loading_) reader_->refresh();
  for (int i = 0; i < records_in_one_go; ++i) {
    const records::Record* record = reader_->next();
    loading_ = record != nullptr;
    if (!loading_) return;
    if (record->is_routine()) continue;
    maker_.append(lines_.emplace_back(text::time_of_day(record->time) + ' ', Tone::dim), *record);
    if (lines_.size() > most_lines) lines_.pop_front();
    if (back_ > 0) ++back_;
  }
}

bool LogPane::scroll(int key) {
  const std::pair<int, int> moves[] = {
      {up, 1},      {down, -1}, {page_up, page_}, {page_down, -page_}, {home, static_cast<int>(lines_.size())},
      {end, -back_}};
  for (const auto& [mover, by] : moves) {
    if (key != mover) continue;
    back_ = std::max(back_ + by, 0);
    return true;
  }
  if (key == left) shift_ = std::max(shift_ - shift_step, 0);
  if (key == right) shift_ += shift_step;
  return key == left || key == right;
}

std::string LogPane::position() const {
  if (loading_) return "loading";
  std::string place = back_ == 0 ? "following" : text::count(back_) + " newer below";
  if (!reader_ || reader_->problems().skipped == 0) return place;
  return place + ", " + text::counted(static_cast<std::int64_t>(reader_->problems().skipped), "line", "lines") +
         " skipped";
}

std::vector<Line> LogPane::draw(Size size, bool focused) {
  std::vector<Line> lines(1);
  if (!reader_) {
    lines.emplace_back(error_, Tone::bad);
  } else if (!reader_->problems().refusals.empty()) {
    lines.emplace_back(reader_->problems().refusals.back(), Tone::bad);
  } else if (lines_.empty() && !loading_) {
    lines.emplace_back("No record from the last day in " + reader_->dir().string(), Tone::dim);
  }
  const int count = static_cast<int>(lines_.size());
  page_ = std::max(size.height - static_cast<int>(lines.size()), 1);
  back_ = std::clamp(back_, 0, std::max(count - page_, 0));
  const int last = count - back_, first = std::max(last - page_, 0);
  int widest = 0;
  for (int i = first; i < last; ++i) widest = std::max(widest, lines_[i].width());
  shift_ = std::clamp(widest - size.width, 0, shift_);
  for (int i = first; i < last; ++i) lines.push_back(lines_[i].slice(shift_, widest));

  Line& title = lines[0].add(rule(2), Tone::dim).add(" log ", focused ? Tone::accent : Tone::plain);
  const std::string where = ' ' + position() + ' ';
  title.add(rule(size.width - title.width() - static_cast<int>(where.size()) - 2) + where + rule(2), Tone::dim);
  return lines;
}

}  // namespace cugate::top
