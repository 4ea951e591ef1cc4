// The one user of spdlog. The logger is our own object: spdlog's registry and default logger are never touched.
#include "shim/log/log.hpp"

#include <spdlog/logger.h>
#include <spdlog/sinks/sink.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <mutex>
#include <utility>

#include "shim/base/message.hpp"
#include "shim/log/rotating_file.hpp"

namespace cugate::log {
namespace {

constexpr std::size_t queue_bytes = 4 << 20;
constexpr std::size_t longest_line = 1 << 20;  // readers refuse more

// Both in the order of Level.
constexpr std::string_view level_names[] = {"debug", "info", "warning", "error", "off"};
constexpr spdlog::level::level_enum spdlog_levels[] = {spdlog::level::debug, spdlog::level::info, spdlog::level::warn,
                                                       spdlog::level::err, spdlog::level::off};

spdlog::level::level_enum to_spdlog(Level level) { return spdlog_levels[static_cast<int>(level)]; }

std::string format_record(const Identity& who, std::string_view event, const Fields& fields, Level level) {
  Fields head;
  head.number("v", format_version).time("ts", std::chrono::system_clock::now().time_since_epoch());
  head.number("pid", who.pid).text("event", event).text("level", level_names[static_cast<int>(level)]);
  head.text("name", who.name()).text("user", who.user).text("label", who.label);
  return '{' + head.members() + (fields.members().empty() ? "" : ",") + fields.members() + "}\n";
}

// Takes finished lines. log() and flush() share only the queue's lock, which is never held during a system call.
class QueueSink final : public spdlog::sinks::sink {
 public:
  explicit QueueSink(const Identity& identity) : identity_(identity), file_(identity.pid) {}

  void log(const spdlog::details::log_msg& message) override {
    const std::string_view line(message.payload.data(), message.payload.size());
    const std::lock_guard lock(queue_mutex_);
    if (line.size() > longest_line || queue_.size() + line.size() > queue_bytes) {
      ++dropped_;
    } else {
      queue_ += line;
    }
    pending_ = true;
  }

  void flush() override {
    const std::lock_guard disk(file_mutex_);
    std::unique_lock lock(queue_mutex_);
    const std::string lines = std::exchange(queue_, {});
    const std::string heading = heading_;
    const Options options = options_;
    lost_ += std::exchange(dropped_, 0);
    lock.unlock();

    std::string complaint;
    const std::string_view unwritten = lines.empty() ? "" : file_.append(lines, heading, options, complaint);
    lost_ += static_cast<std::uint64_t>(std::count(unwritten.begin(), unwritten.end(), '\n'));
    if (lost_ > 0 && unwritten.empty() && file_.append(loss_record(), heading, options, complaint).empty()) lost_ = 0;

    // Only now, so that a flush at exit waits for one that another thread has begun.
    lock.lock();
    complaint_ += complaint;
    pending_ = !queue_.empty() || dropped_ > 0;
  }

  void set_pattern(const std::string&) override {}
  void set_formatter(std::unique_ptr<spdlog::formatter>) override {}

  bool pending() const { return pending_; }

  std::string take_complaint() {
    const std::lock_guard lock(queue_mutex_);
    return std::exchange(complaint_, {});
  }

  void configure(Options options) {
    const std::lock_guard lock(queue_mutex_);
    options_ = std::move(options);
  }

  // Only the first counts.
  void offer_heading(std::string_view line) {
    const std::lock_guard lock(queue_mutex_);
    if (heading_.empty()) heading_.append(line.substr(0, line.rfind('}'))).append(",\"continued\":true}\n");
  }

 private:
  std::string loss_record() const {
    Fields fields;
    fields.text("message", std::to_string(lost_) + " log records were dropped: the disk was too slow, or refused them");
    return format_record(identity_, "warning", fields.number("dropped", lost_), Level::warning);
  }

  const Identity& identity_;

  std::mutex queue_mutex_;
  std::string queue_;
  std::string heading_;
  std::string complaint_;  // not yet on stderr
  Options options_;
  std::uint64_t dropped_ = 0;
  std::atomic<bool> pending_ = false;  // written under the lock, so its ordering carries no data

  std::mutex file_mutex_;  // taken first
  RotatingFile file_;
  std::uint64_t lost_ = 0;  // not yet reported
};

}  // namespace

struct Log::State {
  explicit State(Identity who) : identity(std::move(who)) {
    logger.set_error_handler([](const std::string&) {});  // out of memory; spdlog's own handler would print each time
  }

  // A forked child has a copy of the queue, and perhaps of a held lock.
  bool inherited() const { return getpid() != owner; }

  const pid_t owner = getpid();
  const Identity identity;
  const std::shared_ptr<QueueSink> sink = std::make_shared<QueueSink>(identity);
  spdlog::logger logger{"cugate", sink};
};

Log::Log(Identity identity, Options options) : state_(std::make_unique<State>(std::move(identity))) {
  configure(std::move(options));
}

Log::~Log() { flush(); }

void Log::write(std::string_view event, const Fields& fields, Level level) {
  if (level == Level::off || !state_->logger.should_log(to_spdlog(level)) || state_->inherited()) return;
  const std::string line = format_record(state_->identity, event, fields, level);
  if (event == "attach") state_->sink->offer_heading(line);
  state_->logger.log(to_spdlog(level), spdlog::string_view_t(line));
}

void Log::warn(std::string_view message) { write("warning", Fields().text("message", message), Level::warning); }

void Log::tell_user(std::string_view message) {
  base::tell_user(message);
  warn(message);
}

void Log::flush() {
  write_queue();
  report_failure();
}

void Log::write_queue() {
  if (state_->sink->pending() && !state_->inherited()) state_->logger.flush();
}

void Log::report_failure() {
  if (state_->inherited()) return;
  if (const std::string complaint = state_->sink->take_complaint(); !complaint.empty()) base::tell_user(complaint);
}

bool Log::pending() const { return state_->sink->pending(); }

void Log::configure(Options options) {
  if (state_->inherited()) return;
  state_->logger.set_level(to_spdlog(options.level));
  state_->sink->configure(std::move(options));
}

const Identity& Log::identity() const { return state_->identity; }

}  // namespace cugate::log
