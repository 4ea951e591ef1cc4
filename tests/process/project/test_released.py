"""Configs and logs that a released version wrote still open, whole.

Each folder of released/ has that version's `config init`, its `config show` with every key set, its example with
profiles, and the log of a run with every event, in which only the paths were shortened. Never edit one.
"""

import json
import re
from pathlib import Path

import pytest

VERSIONS = sorted((Path(__file__).parent / "released").iterdir())
each_version = pytest.mark.parametrize("folder", VERSIONS, ids=lambda folder: folder.name)


def assignments(text):
    """Each line with a value, under its table and without its comment."""
    table, found = "", set()
    for line in text.splitlines():
        table = line if line.startswith("[") else table
        if re.match(r"\w+ = ", line):
            found.add((table, line.split("  #")[0].strip()))
    return found


@each_version
def test_each_config_loads_and_keeps_its_values(world, folder):
    for name in ("init.toml", "show.toml", "profiles.toml"):
        checked = world.cugate("config", "check", folder / name)
        assert (checked.returncode, checked.stderr) == (0, ""), name
    written = assignments((folder / "show.toml").read_text())
    assert len(written) >= 28
    assert written <= assignments(world.cugate("config", "show", folder / "show.toml", CUGATE_LOG_DIR=None).stdout)
    server = world.cugate("config", "show", folder / "profiles.toml", "--command", "python serve.py")
    assert ("[defaults]", 'priority = "high"') in assignments(server.stdout)


@each_version
def test_every_record_of_the_log_is_read(world, folder):
    def read(*words):
        done = world.cugate(*words, "--dir", folder / "logs")
        assert (done.returncode, done.stderr) == (0, ""), words
        return done.stdout

    written = [line for file in (folder / "logs").iterdir() for line in file.read_text().splitlines()]
    records = [json.loads(line) for line in written]
    assert len({record["event"] for record in records}) >= 17
    assert sorted(read("log", "--json").splitlines()) == sorted(written)
    assert len(read("log", "--samples").splitlines()) == len(written)
    for form in ("text", "html", "perfetto"):
        report = read("report", "--format", form)
        assert all(str(record["pid"]) in report for record in records) and "gemm" in report, form
