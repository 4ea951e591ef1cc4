"""`cugate config`, and the command's own flags."""

import re
import subprocess

import pytest
from harness import BUILD, ROOT

EXAMPLES = ROOT / "config/examples"


@pytest.fixture
def cugate(tmp_path):
    def call(*args):
        command = [BUILD / "bin/cugate", *args]
        env = {"HOME": str(tmp_path)}
        return subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=60, check=False)

    return call


def values(shown):
    assert shown.returncode == 0
    return dict(re.findall(r"^(\w+) = (.*?) +# ", shown.stdout, re.MULTILINE))


def test_version_and_usage(cugate):
    assert re.fullmatch(r"cugate \d+\.\d+\.\d+\n", cugate("--version").stdout)
    assert cugate("config", "--help").returncode == 0
    assert {cugate(*args).returncode for args in ([], ["config"], ["nonsense"], ["config", "show", "a", "b"])} == {2}


def test_init_writes_the_default_file_where_it_is_read(cugate, tmp_path):
    built_in = values(cugate("config", "show"))
    assert cugate("config", "init").returncode == 0
    file = tmp_path / ".config/cugate/config.toml"
    assert file.read_text() == (EXAMPLES / "default.toml").read_text()
    assert f"{file}: ok" in cugate("config", "check").stdout
    assert values(cugate("config", "show")) == built_in


def test_init_never_overwrites(cugate, tmp_path):
    (tmp_path / "mine.toml").write_text("precious")
    done = cugate("config", "init", "mine.toml")
    assert done.returncode == 2
    assert "already exists" in done.stderr
    assert (tmp_path / "mine.toml").read_text() == "precious"


def test_check_gives_file_and_line(cugate, tmp_path):
    (tmp_path / "bad.toml").write_text('[[profile]]\nname = "unused"\nwieght = 2\n')
    done = cugate("config", "check", "bad.toml")
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr == f'cugate: {tmp_path}/bad.toml:3: unknown key "wieght"; did you mean "weight"?\n'
    assert cugate("config", "check", "absent.toml").returncode == 2


def test_check_reports_every_error(cugate, tmp_path):
    lines = ["[gate]", "quantum = 20ms", "permit = 2", "[defaults]", 'priority = "hihg"', "linger = 2ms"]
    lines += ["[[profile]]", "program = serve.py", "[[profile]]", 'name = "a"', 'min_share = "9%"', 'max_share = "1%"']
    (tmp_path / "bad.toml").write_text("\r\n".join(lines))
    done = cugate("config", "check", "bad.toml")
    assert done.returncode == 2
    assert [int(line.split(":")[2]) for line in done.stderr.splitlines()] == [2, 3, 5, 6, 8, 11]


PROFILE, RULE = "[[profile]]\n", "[[user]]\n"
WARNINGS = [
    (PROFILE + 'match = "serve.py"', 1, 'has no "*"'),
    (PROFILE + 'program = "python serve.py"', 1, "has a space"),
    (PROFILE + 'match = "*serve.py*"\npriority = "high"', 1, 'write program = "serve.py"'),
    (PROFILE + 'match = "*.py*"\n' + PROFILE + 'match = "*train.py *"', 3, "only chosen by name"),
    (PROFILE + 'match = "*train*"\n' + PROFILE + 'program = "train.py"', 3, "only chosen by name"),
    (PROFILE + 'program = "a"\n' + PROFILE + 'program = "a"\nmatch = "* -v*"', 3, "only chosen by name"),
    ('log.dir = "/var/log/$USER"', 1, "not expanded"),
    ('defaults.evict_plugins = ["/opt/${ARCH}/a.so"]', 1, "not expanded"),
    ('[defaults]\nevict = ["pools"]\nevict_command = ["unload"]', 3, '"command" is not in evict'),
    (RULE + 'match = "nobody-at-all"', 1, "there is no user"),
    (RULE + 'match = "*"\n' + RULE + 'match = "root"', 3, "never applies"),
    (RULE + "match = 0\n" + RULE + 'match = "root"', 3, "never applies"),
    (RULE + 'match = "root"\nmax_priority = "high"', 1, "any priority"),
]
FINE = [
    PROFILE + 'match = "*train.py *"\n' + PROFILE + 'match = "*.py*"',
    PROFILE + 'match = "*a?*"\n' + PROFILE + 'match = "*a*"',
    PROFILE + 'program = "a"\nmatch = "* -v*"\n' + PROFILE + 'program = "a"',
    'defaults.evict_command = ["sh", "-c", "kill $PID"]\ndefaults.evict = []\n'
    + PROFILE
    + 'name = "a"\nevict = ["command"]',
    RULE + 'match = "root"\nmax_priority = "high"\n' + RULE + 'match = "*"\nmax_priority = "normal"',
]


def test_check_warns_of_what_is_probably_wrong(cugate, tmp_path):
    def warnings(text):
        (tmp_path / "site.toml").write_text(text)
        done = cugate("config", "check", "--site", "site.toml")
        assert (done.returncode, done.stderr) == (0, ""), text
        return re.findall(r"site\.toml:(\d+): warning: (.*)", done.stdout)

    for text, line, words in WARNINGS:
        assert [(int(at), words in said) for at, said in warnings(text)] == [(line, True)], text
    for text in FINE:
        assert warnings(text) == [], text


def test_the_working_directory_is_not_searched(cugate, tmp_path):
    for name in ("config.toml", "cugate.toml"):
        (tmp_path / name).write_text("not a config")
    assert cugate("config", "check").returncode == 0


def test_show_follows_profiles_and_prints_a_config(cugate, tmp_path):
    show = ["config", "show", EXAMPLES / "server-and-training.toml"]
    assert values(cugate(*show))["priority"] == '"normal"'
    assert values(cugate(*show, "--profile", "train"))["priority"] == '"low"'
    server = cugate(*show, "--command", "python /srv/serve.py")
    assert values(server)["priority"] == '"high"'
    (tmp_path / "shown.toml").write_text(server.stdout)
    assert values(cugate("config", "show", "shown.toml")) == values(server)
