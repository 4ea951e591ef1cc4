"""What the demo shows. How fast it is belongs to the benchmarks."""

import os
import re
import signal
from pathlib import Path

import pytest
from harness import BUILD, ROOT, until

DEMO = ROOT / "examples/demo/run"


def test_the_demo_shows_all_three_mechanisms(world):
    world.config("the user's own config is not read")
    done = world.run(DEMO, BUILD, timeout=120, CUGATE_PRIORITY="nonsense")
    assert (done.returncode, done.stderr) == (0, "")
    text = done.stdout

    assert text.startswith("Running on the simulated driver")
    assert re.findall(r"^(\d)\. .*\(simulated\)$", text, re.MULTILINE) == ["1", "2", "3", "4"]
    rows = re.findall(r"^   (\S.*?) +([\d.]+) ms +([\d.]+) ms +(\d+) steps/s$", text, re.MULTILINE)
    assert [row[0] for row in rows] == ["each alone", "together, without cugate", "together, with cugate"]
    for _, median, tail, rate in rows:
        # A request is 4 ms of kernels and a step 10 ms, however busy the machine is.
        assert 4 <= float(median) <= float(tail)
        assert 0 < int(rate) <= 105

    assert re.search(r"without cugate: +0\n +cugate run --priority high: +-\d\n", text)
    assert "use goes from 256 to 384 MiB" in text
    assert "use reaches 384 MiB, past a threshold set at 320 MiB" in text
    assert "frees 256 MiB, and use falls to 128 MiB" in text

    log = text.split("\n4. ")[1]
    for line in (r"batch.*behind server", r"stream.*priority", r"cache.*evict"):
        assert re.search(line, log), log
    assert world.logs() == []
    assert list(world.board_dir.iterdir()) == []


def programs_of(demo):
    """The demo's children that are one of its programs, as {path: PID}."""
    found = {}
    for pid in Path(f"/proc/{demo.pid}/task/{demo.pid}/children").read_text().split():
        try:
            path = Path(Path(f"/proc/{pid}/cmdline").read_text().split("\0")[0])
        except OSError:
            continue
        if path.name in ("server", "batch"):
            found[path] = int(pid)
    return found


@pytest.mark.parametrize(("number", "send"), [(signal.SIGINT, os.killpg), (signal.SIGTERM, os.kill)])
def test_an_interrupted_demo_leaves_nothing(world, number, send):
    # A shell cannot trap a signal that was ignored when it started, as SIGINT is in a background job.
    demo = world.spawn("env", "--default-signal", DEMO, BUILD, "--simulate")
    programs = until(lambda: len(found := programs_of(demo)) == 2 and found)
    scratch = Path(os.readlink(f"/proc/{min(programs.values())}/fd/0")).parent
    assert scratch.name.startswith("cugate-demo-")
    send(demo.pid, number)
    demo.communicate(timeout=30)
    assert demo.returncode in (128 + number, -number)
    assert not scratch.exists()
    for pid in programs.values():
        assert not Path(f"/proc/{pid}").exists()


@pytest.mark.parametrize(
    ("arguments", "message"), [((), "usage:"), ((BUILD, "--fast"), "usage:"), (("nowhere",), "nowhere holds no build")]
)
def test_wrong_arguments_are_refused(world, arguments, message):
    done = world.run(DEMO, *arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
