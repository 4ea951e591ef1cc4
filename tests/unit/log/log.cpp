#include "shim/log/log.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <memory>
#include <random>
#include <set>
#include <thread>

#include "shim/base/message.hpp"
#include "shim/base/script.hpp"
#include "shim/log/directory.hpp"
#include "tests/unit/catch.hpp"
#include "tools/cugate/records/json.hpp"

using namespace cugate::log;
using namespace std::chrono_literals;
namespace fs = std::filesystem;

namespace {

// A line as the command reads it. It must be valid JSON, in valid UTF-8.
class Record {
 public:
  explicit Record(const std::string& line) : root_(document_->parse(line)) { REQUIRE(static_cast<bool>(root_)); }
  cugate::records::Value operator[](std::string_view key) const { return root_[key]; }

 private:
  std::unique_ptr<cugate::records::Document> document_ = std::make_unique<cugate::records::Document>();
  cugate::records::Value root_;
};

std::vector<std::string> lines_of(const fs::path& file) {
  std::vector<std::string> lines;
  std::ifstream stream(file);
  for (std::string line; std::getline(stream, line);) lines.push_back(line);
  return lines;
}

std::set<fs::path> files_in(const fs::path& dir) { return {fs::directory_iterator(dir), fs::directory_iterator()}; }

struct Disk {
  const fs::path root = fs::temp_directory_path() / new_file_stem(getpid());
  const Identity who{7, "python3", "train.py", "ada", "job 1"};
  Options options{.dir = root / "logs"};

  Disk() { fs::create_directory(root); }
  ~Disk() { fs::remove_all(root); }

  std::vector<Record> records() const {
    std::vector<Record> all;
    for (const fs::path& file : files_in(options.dir)) {
      for (const std::string& line : lines_of(file)) all.emplace_back(line);
    }
    return all;
  }

  // Requires that `body` returns true in a forked child, and gives the child's stderr.
  std::vector<std::string> in_child(const std::function<bool()>& body) const {
    const pid_t child = fork();
    if (child == 0) {
      dup2(open((root / "stderr").c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0600), STDERR_FILENO);
      _exit(body() ? 0 : 1);
    }
    int status = -1;
    waitpid(child, &status, 0);
    REQUIRE(status == 0);
    return lines_of(root / "stderr");
  }

  fs::path file_aged(const std::string& name, std::chrono::hours age) const {
    fs::create_directories(options.dir);
    std::ofstream(options.dir / name) << "{}\n";
    fs::last_write_time(options.dir / name, fs::file_time_type::clock::now() - age);
    return options.dir / name;
  }
};

}  // namespace

TEST_CASE("any bytes give valid JSON, and valid text is kept") {
  const std::string valid[] = {"a", "\"", "\\", "\n", {'\0'}, "\x7f", "é", "€", "\U0010ffff"};
  const std::string broken[] = {"\xc0\x80", "\xed\xa0\x80", "\xf4\x90\x80\x80", "\xe0\x9f\xbf", "\xe2\x82"};
  std::mt19937 random(3);
  for (int i = 0; i < 1000; ++i) {
    std::string text;
    std::string bytes;
    for (int n = 0; n < 6; ++n) {
      text += valid[random() % std::size(valid)];
      bytes += random() % 4 == 0 ? broken[random() % std::size(broken)] : std::string(1, static_cast<char>(random()));
    }
    REQUIRE(Record('{' + Fields().text(bytes, bytes).text("text", text).members() + '}')["text"].text() == text);
  }
}

TEST_CASE_METHOD(Disk, "a record reaches the disk at flush, with the time of its write") {
  const auto now = [] { return std::chrono::system_clock::now().time_since_epoch() / 1us; };
  Log log(who, options);
  const Fields items[] = {Fields().flag("a", true), Fields()};
  const auto before = now();
  log.write("wait", Fields().time("for_us", 2ms).real("x", 0.25).real("y", NAN).list("l", items).object("o", items[0]));
  const auto after = now();
  log.write("quiet", {}, Level::debug);
  CHECK_FALSE(fs::exists(options.dir));
  const auto descriptors = files_in("/proc/self/fd");
  log.flush();
  CHECK(files_in("/proc/self/fd") == descriptors);

  REQUIRE(records().size() == 1);
  const std::int64_t time = records()[0]["ts"].number();
  CHECK((time >= before && time <= after));
  CHECK(lines_of(*files_in(options.dir).begin()).at(0) ==
        R"({"v":1,"ts":)" + std::to_string(time) +
            R"(,"pid":7,"event":"wait","level":"info","name":"train.py","user":"ada","label":"job 1",)"
            R"("for_us":2000,"x":0.25,"y":null,"l":[{"a":true},{}],"o":{"a":true}})");
}

TEST_CASE_METHOD(Disk, "threads lose no record and keep their order") {
  Log log(who, options);
  const auto work = [&](int thread) {
    for (int n = 0; n < 300; ++n) {
      log.write("e", Fields().number("thread", thread).number("n", n));
      if (n % 7 == 0) log.flush();
    }
    log.flush();
  };
  std::thread other(work, 0);
  work(1);
  other.join();
  std::vector<int> next(2);
  for (const Record& record : records()) REQUIRE(record["n"].number() == next.at(record["thread"].number())++);
  CHECK(next == std::vector{300, 300});
}

TEST_CASE_METHOD(Disk, "what overflows the queue is counted") {
  Log log(who, options);
  for (int i = 0; i < 12; ++i) log.write("big", Fields().text("x", std::string(500'000, 'x')));
  log.flush();
  const auto all = records();
  CHECK(all.back()["event"].text() == "warning");
  CHECK(all.back()["dropped"].number() == 12 - (std::ssize(all) - 1));
}

TEST_CASE_METHOD(Disk, "parts are bounded in size and number, and each starts with attach") {
  options.part_bytes = 1000;
  options.parts = 3;
  Log log(who, options);
  log.write("attach", Fields().number("slot", 4));
  for (int n = 0; n < 40; ++n) log.write("e", Fields().number("n", n));
  log.flush();
  CHECK(files_in(options.dir).size() == 3);
  for (const fs::path& file : files_in(options.dir)) {
    CHECK(fs::file_size(file) <= 1000);
    const Record first(lines_of(file).at(0));
    CHECK((first["event"].text() == "attach" && first["slot"].number() == 4 && first["continued"].flag()));
  }
  CHECK(records().back()["n"].number() == 39);
}

TEST_CASE_METHOD(Disk, "the log goes on after its directory is removed or changed") {
  Log log(who, options);
  log.write("attach", {});
  log.flush();
  CHECK_FALSE(records().at(0)["continued"].flag());
  fs::remove_all(options.dir);
  for (const char* dir : {"logs", "other"}) {
    options.dir = root / dir;
    log.configure(options);
    log.warn(dir);
    log.flush();
    CHECK(records().at(0)["continued"].flag());
    CHECK(records().at(1)["message"].text() == dir);
  }
}

TEST_CASE_METHOD(Disk, "equal PIDs get a file each, and a forked child writes nothing of its parent's") {
  {
    Log first(who, options);
    Log second(who, options);
    first.warn("a");
    second.warn("b");
    in_child([&] {
      first.warn("child");
      first.flush();
      return true;
    });
  }
  CHECK(files_in(options.dir).size() == 2);
  CHECK(records().size() == 2);
}

TEST_CASE_METHOD(Disk, "a full disk costs one line, no signal and no torn record") {
  const auto told = in_child([&] {
    Log log(who, options);
    rlimit limit{};
    getrlimit(RLIMIT_FSIZE, &limit);
    const rlimit small{1000, limit.rlim_max};
    setrlimit(RLIMIT_FSIZE, &small);
    for (int i = 0; i < 3; ++i) {
      log.warn(std::string(2000, 'x'));
      errno = EDOM;
      log.flush();
      if (errno != EDOM) return false;
    }
    setrlimit(RLIMIT_FSIZE, &limit);
    log.warn("room again");
    return true;
  });
  REQUIRE(told.size() == 1);
  CHECK(told[0].starts_with("cugate: cannot write the log in " + options.dir.string()));
  REQUIRE(records().size() == 2);
  CHECK(records()[1]["dropped"].number() == 3);
}

TEST_CASE_METHOD(Disk, "keep removes old log files and nothing else") {
  const std::string stem = "cugate-20200101T000000.000000Z-host-1";
  const fs::path old = file_aged(file_name(stem, 0), 49h);
  const fs::path kept[] = {file_aged(file_name(stem, 1), 47h), file_aged("cugate-notes.jsonl", 49h),
                           file_aged(file_name(stem, 2) + ".saved", 49h)};
  options.keep = 48h;
  Log(who, options).warn("start");
  CHECK_FALSE(fs::exists(old));
  for (const fs::path& file : kept) CHECK(fs::exists(file));

  for (unsigned part = 0; part < 5; ++part) file_aged(file_name(stem, 10 + part), 49h);
  CHECK(remove_expired(options.dir, 48h, "own", 3));
  while (remove_expired(options.dir, 48h, "own", 3)) {
  }
  CHECK(files_in(options.dir).size() == std::size(kept) + 1);
}

TEST_CASE_METHOD(Disk, "tell_user writes one harmless line, and survives a closed pipe") {
  const auto told = in_child([] {
    cugate::base::tell_user("a\nb\x1b[2J\u009b é");
    int ends[2];
    if (pipe(ends) != 0 || close(ends[0]) != 0 || dup2(ends[1], STDERR_FILENO) < 0) return false;
    signal(SIGPIPE, SIG_DFL);
    errno = EDOM;
    cugate::base::tell_user(std::string(10'000, '\n'));
    sigset_t mask;
    return errno == EDOM && sigprocmask(SIG_BLOCK, nullptr, &mask) == 0 && sigismember(&mask, SIGPIPE) == 0;
  });
  CHECK(told == std::vector<std::string>{R"(cugate: a\x0ab\x1b[2J\x9b é)"});
}

TEST_CASE("the script is named, but never code or arguments") {
  const std::tuple<const char*, std::vector<std::string>, const char*> cases[] = {
      {"python3.11", {"-u", "/srv/serve.py", "--token", "secret"}, "serve.py"},
      {"python3", {"-X", "dev", "-Wignore::DeprecationWarning", "-um", "vllm.serve", "secret"}, "vllm.serve"},
      {"python", {"-mpytest"}, "pytest"},
      {"python3", {"-uc", "secret"}, ""},
      {"python3", {"-", "secret"}, ""},
      {"python3", {"-m"}, ""},
      {"bash", {"-eo", "pipefail", "job.sh"}, "job.sh"},
      {"bash", {"-lc", "secret"}, ""},
      {"dash", {"-s", "secret"}, ""},
      {"java", {"-Dkey=secret", "-jar", "lib/app.jar", "secret"}, "app.jar"},
      {"java", {"-cp", "a:b", "org.Main", "secret"}, "org.Main"},
      {"java", {"@options", "secret"}, ""},
      {"node", {"--require", "x", "app.js"}, "app.js"},
      {"node", {"--eval=secret", "secret"}, ""},
      {"julia", {"-t", "4", "--project=.", "fit.jl"}, "fit.jl"},
      {"R", {"--no-echo", "--file=fit.R", "--args", "secret"}, "fit.R"},
      {"R", {"--args", "secret"}, ""},
      {"llama-server", {"secret"}, ""},
  };
  for (const auto& [program, arguments, script] : cases) CHECK(cugate::base::script_of(program, arguments) == script);
  const Identity self = Identity::of_this_process("label");
  CHECK(self.name() == "unit_log");
  CHECK(self.pid == getpid());
  CHECK_FALSE(self.user.empty());
}
