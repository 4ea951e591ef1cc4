// The one user of spdlog. The logger is our own object: spdlog's registry and default logger are never touched.
#include "shim/log/log.hpp"

#include <spdlog/logger.h>
#include <spdlog/sinks/sink.h>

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

}  // namespace

// The sink takes finished lines. log() and flush() share only the queue's lock, which is never held during a system
// call.
struct Log::Sink final : spdlog::sinks::sink {
  explicit Sink(const Identity& who) : identity(who), file(who.pid) {}

  void log(const spdlog::details::log_msg& message) override {
    const std::string_view line(message.payload.data(), message.payload.size());
    const std::lock_guard lock(queue_mutex);
    if (line.size() > longest_line || queue.size() + line.size() > queue_bytes) {
      ++dropped;
    } else {
      queue += line;
    }
    pending = true;
  }

  void flush() override {
    const std::lock_guard disk(file_mutex);
    std::unique_lock lock(queue_mutex);
    const std::string lines = std::exchange(queue, {});
    const std::string first_line = heading;
    const Options current = options;
    lost += std::exchange(dropped, 0);
    lock.unlock();

    std::string failure;
    const std::string_view unwritten = lines.empty() ? "" : file.append(lines, first_line, current, failure);
    lost += static_cast<std::uint64_t>(std::count(unwritten.begin(), unwritten.end(), '\n'));
    if (lost > 0 && unwritten.empty() && file.append(loss_record(), first_line, current, failure).empty()) lost = 0;

    // Only now, so that a flush at exit waits for one that another thread has begun.
    lock.lock();
    complaint += failure;
    pending = !queue.empty() || dropped > 0;
  }

  void set_pattern(const std::string&) override {}
  void set_formatter(std::unique_ptr<spdlog::formatter>) override {}

  std::string loss_record() const {
    Fields fields;
    fields.text("message", std::to_string(lost) + " log records were dropped: the disk was too slow, or refused them");
    return format_record(identity, "warning", fields.number("dropped", lost), Level::warning);
  }

  const Identity& identity;

  std::mutex queue_mutex;
  std::string queue, heading;
  std::string complaint;  // not yet on stderr
  Options options;
  std::uint64_t dropped = 0;
  std::atomic<bool> pending = false;  // written under the lock, so its ordering carries no data

  std::mutex file_mutex;  // taken first
  RotatingFile file;
  std::uint64_t lost = 0;  // not yet reported
};

Log::Log(Identity identity, Options options)
    : identity_(std::move(identity)),
      sink_(std::make_shared<Sink>(identity_)),
      logger_(std::make_unique<spdlog::logger>("cugate", sink_)) {
  logger_->set_error_handler([](const std::string&) {});  // out of memory; spdlog's own handler would print each time
  configure(std::move(options));
}

Log::~Log() { flush(); }

void Log::write(std::string_view event, const Fields& fields, Level level) {
  if (level == Level::off || !logger_->should_log(to_spdlog(level)) || is_inherited()) return;
  const std::string line = format_record(identity_, event, fields, level);
  if (event == "attach") {
    const std::lock_guard lock(sink_->queue_mutex);
    if (sink_->heading.empty()) sink_->heading = line.substr(0, line.rfind('}')) + ",\"continued\":true}\n";
  }
  logger_->log(to_spdlog(level), spdlog::string_view_t(line));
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
  if (pending() && !is_inherited()) logger_->flush();
}

void Log::report_failure() {
  if (is_inherited()) return;
  std::unique_lock lock(sink_->queue_mutex);
  const std::string complaint = std::exchange(sink_->complaint, {});
  lock.unlock();
  if (!complaint.empty()) base::tell_user(complaint);
}

bool Log::pending() const { return sink_->pending; }

void Log::configure(Options options) {
  if (is_inherited()) return;
  logger_->set_level(to_spdlog(options.level));
  const std::lock_guard lock(sink_->queue_mutex);
  sink_->options = std::move(options);
}

}  // namespace cugate::log
