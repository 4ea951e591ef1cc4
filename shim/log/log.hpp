// A process's log file. Any thread may write a record, under any lock: that only adds it to a queue in memory. A flush
// alone touches the disk. A full queue drops records, and the log later says how many.
// In a forked child, the parent's Log does nothing.
#pragma once

#include <unistd.h>

#include <filesystem>
#include <memory>

#include "shim/log/record.hpp"

namespace spdlog {
class logger;
}

namespace cugate::log {

// Who writes. Never the arguments, which can hold secrets.
struct Identity {
  int pid = 0;
  std::string program;  // the executable's base name
  std::string script;   // an interpreter's script or module, or empty
  std::string user;
  std::string label;

  const std::string& name() const { return script.empty() ? program : script; }
  static Identity of_this_process(std::string label);
};

struct Options {
  std::filesystem::path dir;
  Level level = Level::info;
  std::chrono::nanoseconds keep{};  // how long the directory's log files stay after their last record; 0: for ever
  std::uint64_t part_bytes = 16 << 20;
  unsigned parts = 8;  // of this process; the oldest go
};

class Log {
 public:
  Log(Identity identity, Options options);
  ~Log();  // flushes

  // Every record starts with v, ts, pid, event, level, name, user and label: `fields` must not repeat those keys.
  void write(std::string_view event, const Fields& fields, Level level = Level::info);
  // A `warning` record with a `message`.
  void warn(std::string_view message);
  // The same, and a line on stderr.
  void tell_user(std::string_view message);

  // Makes no system call when nothing is queued, and leaves no descriptor open.
  void flush();
  // The two halves of flush(), for a caller that must not wait for the disk. The first may run as a file job, which has
  // no stderr. The second says there, once, why records could not be written.
  void write_queue();
  void report_failure();
  // Whether flush() has anything to do. Takes no lock.
  bool pending() const;
  void configure(Options options);
  const Identity& identity() const { return identity_; }

 private:
  struct Sink;

  // A forked child has a copy of the queue, and perhaps of a held lock.
  bool is_inherited() const { return getpid() != owner_; }

  const pid_t owner_ = getpid();
  const Identity identity_;
  const std::shared_ptr<Sink> sink_;
  const std::unique_ptr<spdlog::logger> logger_;
};

}  // namespace cugate::log
