// `cugate top`: its state, its keys and its loop.
#pragma once

#include "tools/cugate/top/board_view.hpp"
#include "tools/cugate/top/controls.hpp"
#include "tools/cugate/top/log_pane.hpp"

namespace cugate::top {

class Monitor {
 public:
  // Lists the processes of `user`, or all if that is empty.
  Monitor(live::Duration period, std::string user) : scene_{.period = period, .user = std::move(user)} {}

  // Until the user quits.
  void run(Screen& screen);

 private:
  void look(bool add_to_history);
  void arrange();
  // Returns whether to go on.
  bool press(int key);
  void press_for_table(int key);
  void select(int by);

  Frame draw(Size size);
  text::Line title(int width) const;
  void scroll_into_view(Frame& body, int height);

  Scene scene_;
  std::string selected_id_;
  Controls controls_;
  std::optional<LogPane> log_;
  bool in_log_ = false;
  bool helping_ = false;
  int first_line_ = 0;  // of the GPUs' lines
  int page_ = 1;
};

}  // namespace cugate::top
