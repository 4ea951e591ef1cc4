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
  CHECK(settings.site_gate == GateSettings{.quantum = 5ms});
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
  run_as({"ray::Worker", "python /srv/serve.py --port 1", "python train.py"});
  const Settings settings = with(text);
  CHECK(settings.profile == "Serve");
  CHECK(settings.process.weight == 3);
  CHECK(settings.process.linger == 1ms);
  run_as({"python serve.py train.py"});
  CHECK(with(text).profile == "train");
  run_as({"python x.py", "bash job.sh"});
  CHECK(with(text).profile == "*.sh");
  run_as({"python x.py"});
  CHECK(with(text).profile.empty());
  sources.environment["CUGATE_PROFILE"] = "trian";
  CHECK(error() == R"(CUGATE_PROFILE: there is no profile "trian"; did you mean "train"?)");
}

TEST_CASE_METHOD(Machine, "program is the exact name of the process or of an ancestor") {
  write("etc.toml", "[[profile]]\nname = 'serve'\nprogram = 'serve.py'\n[[profile]]\nprogram = 'x'\nmatch = '* -v*'");
  const auto profile = [&](std::initializer_list<std::string_view> lines, const std::string& text = "") {
    run_as(lines);
    return with(text).profile;
  };
  CHECK(profile({"python3 -u /srv/serve.py --port 1"}) == "serve");
  CHECK(profile({"python3 -c spawn_main()", "python3 serve.py", "bash"}) == "serve");
  CHECK(profile({"python3 train.py --out observe.py.log"}).empty());
  CHECK(profile({"python3 train.py serve.py"}).empty());
  CHECK(profile({"python3 train.py", "bash", "tmux new tail -f serve.py"}).empty());
  CHECK(profile({"python3 Serve.py"}).empty());
  CHECK(profile({"x -v"}) == "* -v*");
  CHECK(profile({"x", "y -v"}).empty());
  CHECK(profile({"python3 serve.py"}, "[[profile]]\nname = 'Serve'\nweight = 2") == "Serve");
  CHECK(profile({"python3 serve.py"}, "[[profile]]\nname = 'Serve'\nmatch = '*api*'").empty());
}

TEST_CASE_METHOD(Machine, "no mistake of a user's removes the site's settings") {
  write("etc.toml", "[defaults]\nmemory_limit = '1G'\npriority = 'low'\n[[profile]]\nprogram = 'a'\nweight = 3");
  run_as({"a"});
  const Settings site = load(sources);
  for (const char* text : {"defaults.memory_limit = '9G'\ndefaults.wieght = 1", "defaults.linger = 1ms", "[[", "\xff",
                           "defaults.memory_reserve = '2G'\ndefaults.priority = 1", "[[user]]\nmatch = '*'"}) {
    CAPTURE(text);
    sources.environment["CUGATE_CONFIG"] = write("user.toml", text);
    const Settings settings = load_leniently(sources);
    CHECK(same_values(settings, site));
    CHECK(settings.errors.size() == 1);
    CHECK(settings.files.back() == root / "user.toml");  // so that its repair is seen
  }
  // Only the wrong variable is left out.
  write("user.toml", "defaults.linger = '1ms'");
  const Sources good = sources;
  for (const auto& [name, value] : {std::pair("CUGATE_PRIORITY", "hgih"), std::pair("CUGATE_PROFILE", "absent"),
                                    std::pair("CUGATE_MEMORY_RESERVE", "2G"), std::pair("CUGATE_MEMORY_LIMIT", "4")}) {
    sources = good;
    sources.environment["CUGATE_MAX_SHARE"] = "50%";
    const Settings without = load(sources);
    sources.environment[name] = value;
    const Settings settings = load_leniently(sources);
    CHECK(same_values(settings, without));
    CHECK(settings.errors.at(0).starts_with(name));
  }
  for (const char* path : {"absent.toml", "$HOME/x", "/"}) {
    sources = good;
    sources.environment["CUGATE_CONFIG"] = path;
    CHECK(same_values(load_leniently(sources), site));
  }
  write("etc.toml", "defaults.wieght = 1");
  CHECK_THROWS_AS(load_leniently(sources), Error);
}

TEST_CASE_METHOD(Machine, "an edit of the site's file applies while the user's is broken, beside its last good form") {
  const Settings first = with("defaults.weight = 2");
  write("user.toml", "defaults.wieght = 3");
  write("etc.toml", "defaults.priority = 1");
  const Settings second = load_leniently(sources, first);
  write("etc.toml", "defaults.priority = 2");
  const Settings third = load_leniently(sources, second);
  CHECK((third.process.weight == 2 && third.process.priority == 2));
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
  REQUIRE_FALSE(sources.programs.empty());
  CHECK(sources.programs[0].name == "unit_config");
  CHECK(sources.programs[0].command_line.find("unit_config") != std::string::npos);
}
