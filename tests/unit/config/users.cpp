// Which [[user]] rule applies, and what its ceilings do. The process runs as user 1001.
#include "config/users.hpp"

#include "tests/unit/config/machine.hpp"

using namespace cugate::config;

namespace {

struct Site : Machine {
  Site() {
    write("passwd", "root:x:0:0::/root:/bin/sh\n# a note\n+::::::\nalice:x:1001:1001::/h:/bin/sh\nsvc:x:998:998::/:\n");
    write("group", "alice:x:1001:\nstudents:x:5000:bob,alice\nstaff:x:5001:svc\nlab:x:5002:");
  }

  Settings under(const std::string& match) {
    write("etc.toml", "[[user]]\nmatch = " + match + "\nweight = 2\n[[user]]\nmatch = '*'\nweight = 3");
    return load(sources);
  }
};

}  // namespace

TEST_CASE_METHOD(Site, "the first rule that matches applies, by name or by id") {
  sources.groups.push_back(5002);
  for (const char* match :
       {"'alice'", "' alice '", "1001", "'1001'", "'@alice'", "'@lab'", "'@5002'", "'@ students'"}) {
    CAPTURE(match);
    CHECK((under(match).user.weight == 2 && under(match).notes.empty()));
  }
  for (const char* match : {"'svc'", "0", "'@staff'", "'@77'", "5002"}) {
    CAPTURE(match);
    CHECK((under(match).user.weight == 3 && under(match).notes.empty()));
  }
}

TEST_CASE_METHOD(Site, "a name that the local files lack needs the command, and is never skipped in silence") {
  sources.user = 20001;
  sources.groups = {30000};
  for (const std::string name : {"carol", "@domain users"}) {
    sources.environment[ids_variable] = "";
    const Settings bare = under("'" + name + "'");
    CHECK(bare.user.weight == 3);
    CHECK(bare.notes.at(0).find("etc.toml:1: this [[user]] rule is skipped") != std::string::npos);
    sources.environment[ids_variable] = "caroline=7;@carol=8;carol=20001;@domain users=30000;";
    CHECK((under("'" + name + "'").user.weight == 2 && load(sources).notes.empty()));
  }
}

TEST_CASE_METHOD(Site, "a ceiling lowers a request from any source, and says so") {
  write("etc.toml", "[[user]]\nmatch = '@students'\nmax_priority = 'normal'\n[[profile]]\nname = 'p'\npriority = 9");
  CHECK(with("defaults.priority = 'low'").process.priority == low_priority);
  CHECK(load(sources).notes.empty());
  const auto is_lowered = [](const Settings& settings) {
    return settings.process.priority == 0 && settings.notes.size() == 1 &&
           settings.origins.at("priority").where.find("lowered by") != std::string::npos;
  };
  CHECK(is_lowered(with("defaults.priority = 'high'")));
  sources.environment["CUGATE_PROFILE"] = "p";
  CHECK(is_lowered(with("")));
  sources.set_flag("--priority", "100");
  CHECK(is_lowered(with("")));
  sources.user = 998;
  CHECK(with("").process.priority == 100);
}

TEST_CASE_METHOD(Site, "a ceiling below normal applies without a word to one who asked for nothing") {
  write("etc.toml", "[[user]]\nmatch = '*'\nmax_priority = 'low'");
  CHECK((load(sources).process.priority == low_priority && load(sources).notes.empty()));
}

TEST_CASE_METHOD(Site, "a rule allows no min_share unless it says so") {
  sources.environment["CUGATE_MIN_SHARE"] = "50%";
  CHECK(load(sources).process.min_share == 0.5);
  CHECK_FALSE(under("'alice'").process.min_share);
  CHECK(under("'alice'\nmax_min_share = '20%'").process.min_share == 0.2);
  CHECK(under("'alice'\nmax_min_share = '60%'").process.min_share == 0.5);
}

TEST_CASE_METHOD(Site, "a mistake in a rule is told with its line and the way out") {
  const std::pair<const char*, const char*> cases[] = {
      {"[[user]]\nmatch = '*'\npriority = 1", R"(:3: unknown key "priority"; did you mean "max_priority"?)"},
      {"[[user]]\nmatch = '*'\nquota = '1G'", R"(:3: unknown key "quota"; did you mean "memory_quota"?)"},
      {"[[user]]\nname = 'alice'", R"(:2: unknown key "name" in a [[user]] rule; choose "match", )"},
      {"[[user]]\nweight = 2", R"(:1: a [[user]] rule needs a "match")"},
      {"[[user]]\nmatch = 'student*'", ":2: match: \"student*\" is not one user"},
      {"[[user]]\nmatch = 'alice, bob'", "is not one user"},
      {"[user]\nmatch = '*'", "double brackets"},
      {"[[users]]\nmatch = '*'", R"(did you mean "user"?)"},
  };
  for (const auto& [text, advice] : cases) {
    write("etc.toml", text);
    CAPTURE(error());
    CHECK(error().find(advice) != std::string::npos);
  }
}

TEST_CASE_METHOD(Site, "the site's file may be named as the user's") {
  sources.environment["CUGATE_CONFIG"] = root / "etc.toml";
  CHECK(under("'alice'").user.weight == 2);
}
