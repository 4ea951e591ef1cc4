#include "tools/cugate/top/monitor.hpp"

#include "tools/cugate/text/figures.hpp"
#include "tools/cugate/top/charts.hpp"
#include "tools/cugate/top/help.hpp"
#include "tools/cugate/top/user_totals.hpp"

namespace cugate::top {
namespace {

using namespace std::chrono_literals;
using text::Line;
using text::Tone;

constexpr int lines_around_body = 4;  // the title and its rule, the news, the keys
constexpr int useful_log_lines = 9;

}  // namespace

void Monitor::run(Screen& screen) {
  for (base::Time next_look = base::now();;) {
    const bool due = base::now() >= next_look;
    if (due) {
      next_look = std::max(next_look + scene_.period, base::now() + scene_.period / 2);
      look(true);
    }
    if (log_ && (due || log_->loading())) log_->update();
    screen.draw(draw(screen.size()));

    auto patience = std::chrono::ceil<std::chrono::milliseconds>(next_look - base::now());
    if (controls_.busy()) patience = std::min(patience, 50ms);
    const std::optional<int> key = screen.read_key(log_ && log_->loading() ? 0ms : patience);
    if (key && *key != resized && !press(*key)) return;
  }
}

void Monitor::look(bool add_to_history) {
  scene_.snapshot = live::take_snapshot();
  if (add_to_history) scene_.history.add(scene_.snapshot);
  arrange();
}

// The selection stays on its process wherever that moves.
void Monitor::arrange() {
  const auto& entries = scene_.entries = list_entries(scene_.snapshot, scene_.history, scene_.order, scene_.user);
  const auto found =
      std::find_if(entries.begin(), entries.end(), [&](const Entry& e) { return e.id() == selected_id_; });
  if (found != entries.end()) scene_.selected = static_cast<std::size_t>(found - entries.begin());
  select(0);
}

void Monitor::select(int by) {
  if (scene_.entries.empty()) return;
  scene_.selected = std::clamp(static_cast<int>(scene_.selected) + by, 0, static_cast<int>(scene_.entries.size()) - 1);
  selected_id_ = scene_.entries[scene_.selected].id();
}

bool Monitor::press(int key) {
  if (key == hung_up) return false;
  if (controls_.asking()) {
    controls_.answer(key);
    if (!controls_.asking()) look(false);
    return true;
  }
  if (std::exchange(helping_, false)) return true;
  controls_.dismiss();
  key = key == 'k' ? up : key == 'j' ? down : key;
  if (key == '?' || key == 'h') {
    helping_ = true;
  } else if (log_ && (key == 'l' || key == escape)) {
    log_.reset();
    in_log_ = false;
  } else if (key == 'l' || (key == '\t' && log_)) {
    if (!log_) log_.emplace();
    in_log_ = !in_log_;
  } else if (!log_ || !in_log_ || !log_->scroll(key)) {
    press_for_table(key);
  }
  return key != 'q' && key != 'Q';
}

void Monitor::press_for_table(int key) {
  const int all = static_cast<int>(scene_.entries.size());
  const std::pair<int, int> moves[] = {{up, -1},           {down, 1},    {page_up, -page_},
                                       {page_down, page_}, {home, -all}, {end, all}};
  for (const auto& [mover, by] : moves) {
    if (key == mover) select(by);
  }
  if (key == 's' || key == '>') scene_.order.step(1);
  if (key == 'S' || key == '<') scene_.order.step(-1);
  if (key == 'u') scene_.user = next_user(scene_.snapshot, scene_.user);
  if (key == 'U') scene_.user.clear();
  if (key == 'r') scene_.order.reversed = !scene_.order.reversed;
  arrange();

  if ((key != '+' && key != '-' && key != 'c' && key != 'e') || scene_.entries.empty()) return;
  const live::Process* process = scene_.entries[scene_.selected].process;
  if (process == nullptr) return controls_.tell("This program is not managed by cugate; start it with `cugate run`.");
  controls_.begin(key, scene_.snapshot, *process);
  look(false);
}

Line Monitor::title(int width) const {
  Line line("cugate top", Tone::strong);
  line.add("  " + text::counted(static_cast<std::int64_t>(scene_.entries.size()), "process", "processes") +
               (scene_.user.empty() ? "" : " of " + scene_.user) + " by " + std::string(scene_.order.name()) +
               (scene_.order.reversed ? ", reversed" : ""),
           Tone::dim);
  const std::string clock = text::time_of_day(records::now());
  const int start = width - static_cast<int>(clock.size());
  return line.width() < start ? line.pad(start).add(clock, Tone::dim) : line;
}

void Monitor::scroll_into_view(Frame& body, int height) {
  const int count = static_cast<int>(body.lines.size());
  if (body.highlighted) {
    // Room for the heading, the gauge and the titles above a GPU's first process, and at the top for all.
    const int above = scene_.selected == 0 ? *body.highlighted : std::min(3, height - 1);
    first_line_ = std::max(std::min(first_line_, *body.highlighted - above), *body.highlighted - height + 1);
  }
  first_line_ = std::clamp(first_line_, 0, std::max(count - height, 0));
  body.lines.erase(body.lines.begin(), body.lines.begin() + first_line_);
  body.lines.resize(height);
  if (body.highlighted) *body.highlighted -= first_line_;
}

Frame Monitor::draw(Size size) {
  const int room = std::max(size.height - lines_around_body, 1);
  const int log_height = log_ && !helping_ ? std::max(room / 3, std::min(room / 2, useful_log_lines)) : 0;
  page_ = room - log_height;
  Frame frame = helping_ ? Frame{help_page()} : draw_gpus(scene_, {size.width, page_});
  scroll_into_view(frame, page_);
  if (in_log_) frame.highlighted.reset();

  std::vector<Line>& lines = frame.lines;
  if (log_ && log_height > 0) {
    for (Line& line : log_->draw({size.width, log_height}, in_log_)) lines.push_back(std::move(line));
  }
  lines.resize(room);
  lines.insert(lines.begin(), {title(size.width), Line(rule(size.width), Tone::dim)});
  if (frame.highlighted) *frame.highlighted += 2;
  const bool has_details = !scene_.entries.empty() && !helping_ && !in_log_;
  const std::optional<Line> news = controls_.line();
  if (news && news->width() > size.width) {  // an error's advice is at its end, and matters more than the keys
    lines.insert(lines.end(), {news->slice(0, size.width), news->slice(size.width, news->width())});
    return frame;
  }
  lines.push_back(news.value_or(has_details ? details(scene_.entries[scene_.selected]) : Line()));
  lines.push_back(helping_ ? Line("Any key goes back.", Tone::dim) : key_line(in_log_, size.width));
  return frame;
}

}  // namespace cugate::top
