"""The man page and the shells' completion, against what --help says."""

import functools
import re
import shlex

import pytest
from harness import BUILD
from installed import ROOT, call

CUGATE = BUILD / "bin/cugate"


@functools.cache
def helped(*path):
    """The subcommands and the flags that --help lists."""
    options, _, commands = (
        call(CUGATE, *path, "--help").replace("SUBCOMMANDS:", "Subcommands:").partition("Subcommands:")
    )
    flags = re.findall(r"^ {2,12}(?:-\w, *)?(--[a-z-]+)", options, re.MULTILINE)
    return re.findall(r"^  ([a-z]+) ", commands, re.MULTILINE), set(flags)


def paths(*path):
    yield path
    for name in helped(*path)[0]:
        yield from paths(*path, name)


def offered(world, line):
    kind, *candidates = world.cugate("--complete", *line.split(" ")).stdout.splitlines()
    return [candidate.split("\t")[0] for candidate in candidates] if kind == "words" else kind


def test_the_page_has_each_command_with_its_flags():
    page = (BUILD / "tools/package/cugate.1").read_text().replace("\\-", "-").partition(".SH ENVIRONMENT")[0]
    sections = re.findall(r'^\.SS "cugate ([a-z ]+?)(?: [^a-z].*)?"\n((?:(?!\.SS).*\n)*)', page, re.MULTILINE)
    documented = {tuple(name.split()): {"--help", *re.findall(r"\\fB(--[a-z-]+)", text)} for name, text in sections}
    assert documented == {path: helped(*path)[1] for path in paths() if not helped(*path)[0]}
    assert "--memory-limit" in documented["config", "show"]


def test_the_page_names_the_variables_of_the_reference():
    reference = re.findall(r"^\| `(CUGATE_\w+)`", (ROOT / "docs/configuration.md").read_text(), re.MULTILINE)
    assert set(re.findall(r"CUGATE_\w+", call(CUGATE, "--man-page").partition(".SH ENVIRONMENT")[2])) == set(reference)


def test_each_command_and_flag_is_completed(world):
    for path in paths():
        commands, flags = helped(*path)
        assert set(offered(world, " ".join([*path, "--"]))) == flags
        if commands:
            assert offered(world, " ".join([*path, ""])) == commands


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("run --priority ", ["low", "normal", "high"]),
        ("run --priority=h", ["--priority=high"]),
        ("run --min", ["--min-share"]),
        ("run --min-share 25% ", "program"),
        ("run --priority low --sim", ["--simulate"]),
        ("run --config ", "files"),
        ("run --simulate ", "program"),
        ("run -- ", "program"),
        ("run -- python --pri", "files"),
        ("run python --pri", "files"),
        ("config check ", "files"),
        ("log --dir ", "directories"),
        ("log --event oom,wai", ["oom,wait"]),
        ("log --since ", []),
        ("report -o ", "files"),
        ("report --by u", ["user"]),
        ("report --by user --format ", ["text", "html", "json"]),
        ("set 1 weight=2 m", ["min_share=", "max_share=", "memory_limit="]),
    ],
)
def test_values_are_completed(world, line, expected):
    assert offered(world, line) == expected


@pytest.mark.parametrize("command", ["env", "report"])
def test_the_offered_formats_are_accepted(world, command):
    forms = offered(world, f"{command} --format ")
    assert len(forms) >= 3
    for form in [*forms, "other"]:
        assert ("--format" in world.cugate(command, "--format", form).stderr) == (form == "other")


def test_a_running_process_is_offered(world):
    puppet = world.start()
    puppet("cu.context()")
    assert offered(world, "evict ") == [str(puppet.pid)]
    [user] = offered(world, "top --user ")
    assert offered(world, "evict us") == [f"user:{user}"]


def check_shell(world, terminal, shell, setup):
    """Presses Tab in a real shell. tests/package/ does the same with zsh and fish."""
    (world.path / "my-config.toml").touch()
    terminal.tmux("new-session", "-d", "-x", 200, "-y", 50, shell, TMUX=None, SHELL="/bin/sh")
    terminal.press(f"{setup}; echo rea''dy", "Enter")
    terminal.shows("^ready")
    for typed, completed in {
        "rep": "report ",
        "run --prio": "run --priority ",
        "run --priority=h": "run --priority=high ",
        "run --config my-c": "run --config my-config.toml ",
        "run --config=my-c": "run --config=my-config.toml ",
        "run -- printen": "run -- printenv ",
        "log --event oom,pres": "log --event oom,pressure ",
        "set slot:0 wei": "set slot:0 weight=",
    }.items():
        terminal.press("C-u", f"cugate {typed}", "Tab", "@")
        terminal.shows(f"cugate {re.escape(completed)}@")


def test_bash_completes(world, terminal):
    world.env["PATH"] = f"{BUILD}/bin:{world.env['PATH']}"
    check_shell(world, terminal, "bash --norc", f"source {shlex.quote(str(ROOT / 'tools/package/completion.bash'))}")
