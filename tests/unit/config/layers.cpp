// Which source wins, and how files are found.
#include <sys/stat.h>

#include <utility>

#include "config/files.hpp"
#include "tests/unit/config/machine.hpp"

using namespace cugate::config;
using namespace std::chrono_literals;
namespace fs = std::filesystem;

TEST_CASE_METHOD(Machine, "each layer beats the one before") {
  const auto priority = [&] {
    const Settings settings = load(sources);
    return std::pair(settings.process.priority, settings.origins.at("priority").where);
  };
  using Result = std::pair<int, std::string>;
  CHECK(priority() == Result(0, "built-in"));
  const std::string system = write("etc.toml", "[defaults]\npriority = 1");
  CHECK(priority() == Result(1, system + ":2"));
  const std::string user =
      write("home/.config/cugate/config.toml", "defaults.priority = 2\n[[profile]]\nname = 'p'\npriority = 3");
  CHECK(priority() == Result(2, user + ":1"));
  sources.environment["CUGATE_PROFILE"] = "P";
  CHECK(priority() == Result(3, user + ":4"));
  sources.set_flag("--priority", "4");
  CHECK(priority() == Result(4, "--priority"));
  sources.environment["CUGATE_PRIORITY"] = "5";  // a child of `cugate run` changed it
  CHECK(priority() == Result(5, "CUGATE_PRIORITY"));
  sources.environment["CUGATE_PRIORITY"] = "";
  CHECK(priority().first == 3);
}

TEST_CASE_METHOD(Machine, "the system file keeps the GPU-wide keys that it sets") {
  write("etc.toml", "gate.quantum = '5ms'\nmemory.threshold = '90%'\nlog.level = 'off'");
  const Settings settings =
      with("gate.quantum = '7ms'\ngate.permits = 2\nmemory.threshold = '75%'\nlog.level = 'debug'");
  CHECK(settings.gate.quantum == 5ms);
  CHECK(settings.memory.threshold.fraction == 0.9);
  CHECK(settings.gate.permits == 2);
  CHECK(settings.log.level == LogLevel::debug);
  CHECK(error("gate.quantum = 'soon'").starts_with("user.toml:1: "));
}

TEST_CASE_METHOD(Machine, "the target stays under the threshold") {
  CHECK(with("memory.threshold = '90%'").memory.target.fraction == 0.7);
  CHECK(format_amount(with("memory.threshold = '40%'").memory.target) == "35%");
  CHECK(format_amount(with("memory.threshold = '8G'").memory.target) == "7GiB");
  CHECK(with("memory = { threshold = '1G', target = '50%' }").memory.target_of({8ULL << 30}).count == 1 << 30);
}

TEST_CASE_METHOD(Machine, "a profile is chosen by the nearest command line that matches") {
  write("etc.toml",
        "[[profile]]\nname = 'serve'\nmatch = '*serve.py*'\nweight = 2\nlinger = '1ms'\n[[profile]]\nmatch = '*.sh'");
  const std::string text = "[[profile]]\nname = 'train'\nmatch = '*train.py*'\n[[profile]]\nname = 'Serve'\nweight = 3";
  sources.command_lines = {"ray::Worker", "python /srv/serve.py --port 1", "python train.py"};
  const Settings settings = with(text);
  CHECK(settings.profile == "Serve");
  CHECK(settings.process.weight == 3);
  CHECK(settings.process.linger == 1ms);
  sources.command_lines = {"python serve.py train.py"};
  CHECK(with(text).profile == "train");
  sources.command_lines = {"python x.py", "bash job.sh"};
  CHECK(with(text).profile == "*.sh");
  sources.command_lines = {"python x.py"};
  CHECK(with(text).profile.empty());
  sources.environment["CUGATE_PROFILE"] = "trian";
  CHECK(error() == R"(CUGATE_PROFILE: there is no profile "trian"; did you mean "train"?)");
}

TEST_CASE_METHOD(Machine, "none takes a limit back") {
  sources.environment["CUGATE_MEMORY_LIMIT"] = "None";
  CHECK_FALSE(with("defaults.memory_limit = '1G'").process.memory_limit);
}

TEST_CASE_METHOD(Machine, "none and 0% take a min_share back, and it may equal max_share") {
  const std::string text = "[defaults]\nmin_share = '30%'\nmax_share = '30%'";
  CHECK(with(text).process.min_share == 0.3);
  for (const char* value : {"None", "0%", " 0.0 % "}) {
    sources.environment["CUGATE_MIN_SHARE"] = value;
    CHECK_FALSE(with(text).process.min_share);
  }
  sources.environment["CUGATE_MIN_SHARE"] = "0.5%";
  CHECK(with(text).process.min_share == 0.005);
}

TEST_CASE_METHOD(Machine, "groups and labels follow the environment") {
  const std::string text = "defaults.group = 'job-$SLURM_JOB_ID/${STEP}x'";
  sources.environment["STEP"] = "2";
  CHECK(with(text).process.group.empty());
  CHECK(with(text).label == "node7");
  sources.environment["SLURM_JOB_ID"] = "41";
  CHECK(with(text).process.group == "job-41/2x");
  CHECK(with(text).label == "job 41");
  sources.environment["CUGATE_LABEL"] = "mine";
  CHECK(with(text).label == "mine");
}

TEST_CASE_METHOD(Machine, "paths start at the home directory or at their file") {
  CHECK(load(sources).log.dir == root / "home/.local/state/cugate");
  sources.environment["XDG_STATE_HOME"] = "/state";
  CHECK(load(sources).log.dir == "/state/cugate");
  write("xdg/cugate/config.toml",
        "log.dir = '~/logs'\n[defaults]\nevict_plugins = ['a.so']\nevict_command = ['./b', './c']");
  sources.environment["XDG_CONFIG_HOME"] = root / "xdg";
  const Settings settings = load(sources);
  CHECK(settings.log.dir == root / "home/logs");
  CHECK(settings.process.evict_plugins == std::vector<std::string>{root / "xdg/cugate/a.so"});
  CHECK(settings.process.evict_command == std::vector<std::string>{root / "xdg/cugate/b", "./c"});
  sources.environment["CUGATE_LOG_DIR"] = "here";
  CHECK(load(sources).log.dir == root / "here");
}

TEST_CASE_METHOD(Machine, "what is not a small regular file is refused") {
  const auto error_for = [&](const char* name) {
    sources.environment["CUGATE_CONFIG"] = name;
    return error();
  };
  REQUIRE(mkfifo((root / "fifo").c_str(), 0600) == 0);
  write("folder/largest", std::string(largest_file, '#'));
  write("large", std::string(largest_file + 1, '#'));
  CHECK(error_for("absent") == "CUGATE_CONFIG: absent does not exist");
  CHECK(error_for("fifo").starts_with("fifo: is a pipe"));
  CHECK(error_for("folder").starts_with("folder: is a directory"));
  CHECK(error_for("large").starts_with("large: is larger than 1 MiB"));
  CHECK(error_for("folder/largest").empty());
  CHECK(error_for("/dev/null").empty());
}

TEST_CASE_METHOD(Machine, "the fingerprint sees each way to change a file") {
  const std::vector<fs::path> files = load(sources).files;
  REQUIRE(files == std::vector{root / "etc.toml", root / "home/.config/cugate/config.toml"});
  Fingerprint last = fingerprint(files);
  const auto changed = [&] { return std::exchange(last, fingerprint(files)) != fingerprint(files); };
  write("v1/file", "a");
  write("v2/file", "b");
  CHECK_FALSE(changed());
  fs::create_symlink(root / "data/file", files[0]);
  fs::create_symlink(root / "v1", root / "data");
  CHECK(changed());
  fs::create_symlink(root / "v2", root / "next");
  fs::rename(root / "next", root / "data");  // as Kubernetes updates a ConfigMap
  CHECK(changed());
  fs::rename(write("saved", "c"), root / "v2/file");
  CHECK(changed());
  write("v2/file", "longer");
  CHECK(changed());
  CHECK_FALSE(changed());
  fs::remove(files[0]);
  CHECK(changed());
}

TEST_CASE("assign changes one settable key, or nothing") {
  Settings settings;
  CHECK(assign(settings, " Max-Share = 30 % ") == "max_share");
  CHECK(settings.process.max_share == 0.3);
  CHECK(settings.origins.at("max_share").kind == Origin::Kind::set_command);
  const Settings before = settings;
  for (const char* text : {"priority", "priority=", "priority=101", "trace=true", "quantum=1s", "=1"}) {
    CHECK_THROWS_AS(assign(settings, text), Error);
  }
  CHECK(same_values(settings, before));
}

TEST_CASE("a process finds its own command line") {
  const Sources sources = Sources::of_this_process();
  REQUIRE_FALSE(sources.command_lines.empty());
  CHECK(sources.command_lines[0].find("unit_config") != std::string::npos);
}
