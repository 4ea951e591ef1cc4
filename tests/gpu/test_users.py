"""A day on a shared server: a service, a notebook and two accounts' sweeps, as real users under the site's rules.

It needs root, and writes /etc/cugate/config.toml for as long as it runs. The rules name only ids that no account has.
"""

import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tools.rig.child import LOAD_SECONDS, ask_all
from tools.rig.rig import Gate

SITE = Path("/etc/cugate/config.toml")
SERVICE, ALICE, BOB, STUDENTS = 64201, 64202, 64203, 64200
RULES = f"""
[[user]]
match = {SERVICE}
max_priority = "high"

[[user]]
match = "@{STUDENTS}"
max_priority = "normal"
memory_quota = "20%"
"""
# The worker keeps the right to open any file, since Python and the build may lie where only root can read.
BECOME = """
import ctypes, os, struct, sys
name, user, *groups = sys.argv[1:]
libc, KEEP_CAPABILITIES, DUMPABLE, OPEN_ANY_FILE = ctypes.CDLL(None), 8, 4, 1 << 1
libc.prctl(KEEP_CAPABILITIES, 1, 0, 0, 0)
os.setgroups([int(group) for group in groups]), os.setgid(int(user)), os.setuid(int(user))
header = ctypes.create_string_buffer(struct.pack("Ii", 0x20080522, 0))
libc.capset(header, struct.pack("6I", OPEN_ANY_FILE, OPEN_ANY_FILE, 0, 0, 0, 0))
libc.prctl(DUMPABLE, 1, 0, 0, 0)  # as after an exec
"""
WORK = """
import importlib
from tools.rig.workers.protocol import obey, say
worker = getattr(importlib.import_module("tools.rig.workers." + name), name.title())()
say(ready=True)
obey(worker)
"""
# These users have no account, and must leave no files in root's home.
ENVIRONMENT = {"USER": "guest", "CUDA_CACHE_DISABLE": "1", "PYTHONDONTWRITEBYTECODE": "1"}
KERNEL_US = 2000


@pytest.fixture
def start(rig):
    """Starts a worker as a user."""
    if os.geteuid() != 0 or SITE.exists():
        pytest.skip(f"needs root, and a machine without {SITE}")
    trial = subprocess.run([sys.executable, "-c", BECOME, "", str(BOB)], capture_output=True, text=True, check=False)
    if trial.returncode != 0:
        pytest.skip(f"root cannot become another user here: {trial.stderr.splitlines()[-1:]}")
    made = not SITE.parent.exists()
    SITE.parent.mkdir(exist_ok=True)
    SITE.write_text(RULES)
    SITE.parent.chmod(0o755), SITE.chmod(0o644)
    rig.share_with_all("users")

    def start(worker, user, priority="normal", **settings):
        groups = [] if user == SERVICE else [str(STUDENTS)]
        gate = Gate("users", priority, {f"defaults.{key}": json.dumps(value) for key, value in settings.items()})
        command = [sys.executable, "-c", BECOME + WORK, worker, str(user), *groups]
        return rig.start(f"{worker}-{user}", command, gate, ENVIRONMENT)

    yield start
    SITE.unlink()
    if made:
        SITE.parent.rmdir()


def ready(*children):
    for child in children:
        assert child.read(LOAD_SECONDS) == {"ready": True}
    return children


def process_of(rig, child):
    gpus = json.loads(rig.cugate("users", "status", "--json"))["gpus"]
    return next((process for gpu in gpus for process in gpu["processes"] if process["pid"] == child.pid), {})


def until(condition):
    deadline = time.monotonic() + 10
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def received(jobs, kernels_per_step):
    """Lets the running jobs settle, and gives the part of the next two seconds that each one's kernels had."""
    time.sleep(1)
    begin = time.monotonic()
    time.sleep(2)
    end = time.monotonic()
    steps = [sum(begin < at <= end for at in answer["boundaries"]) for answer in ask_all(jobs, "stop")]
    return [count * kernels * KERNEL_US / 1e6 / (end - begin) for count, kernels in zip(steps, kernels_per_step)]


def request_ms(service, count):
    """The median of that many requests, each of 6 ms."""
    times = []
    for _ in range(count):
        begin = time.monotonic()
        times.append((service.ask("burst", count=6, us=1000)["done"] - begin) * 1000)
        time.sleep(0.02)
    return statistics.median(times)


def share_time(rig, start, service, figure):
    """Returns whether each target was met."""
    greedy, *sweep = ready(start("spinner", BOB, "100"), *(start("spinner", ALICE) for _ in range(3)))
    ask_all([greedy, *sweep], "prepare", kernels_us=[KERNEL_US], fill=True)
    met = {"ceiling": [process_of(rig, child)["priority"] for child in (service, greedy)] == [50, 0]}
    heavy, light = {"kernels_us": [KERNEL_US] * 10, "fill": True}, {"us": KERNEL_US, "rest": 0.003}
    for kind, do, how, kernels in (("heavy", "train", heavy, 10), ("light", "serve", light, 1)):
        greedy.ask("train", **heavy), ask_all(sweep, do, **how)
        one, *three = received([greedy, *sweep], [10, kernels, kernels, kernels])
        figure(f"three {kind} jobs had {sum(three):.2f} of the GPU, and another user's one heavy job {one:.2f}")
        met[f"half for {kind} jobs"] = abs(one / (one + sum(three)) - 0.5) <= 0.07
        met[f"no idling with {kind} jobs"] = one + sum(three) > 0.8

    alone = request_ms(service, 15)
    ask_all([greedy, *sweep], "train", **heavy)
    request_ms(service, 60)  # the time slices settle
    crowded = request_ms(service, 40)
    figure(f"a request took {alone:.1f} ms alone, and {crowded:.1f} ms beside both sweeps")
    ask_all([greedy, *sweep], "stop")
    rig.end([greedy, *sweep])
    return met | {"service": crowded < alone + 4}


def share_memory(rig, start, notebook, figure):
    """Alice's idle notebook makes room for her first trial, and her second waits for the first."""
    probe, first, second = ready(
        start("allocator", SERVICE, "high"), *(start("allocator", ALICE, memory_reserve="15%") for _ in range(2))
    )
    card = probe.ask("memory")["total"]
    ready(notebook)[0].ask("begin", LOAD_SECONDS)
    notebook.ask("load", size=card // 16)
    answer = notebook.ask("answer")["value"]
    taken = first.ask("take", kind="plain", size=card // 7)
    spilled = process_of(rig, notebook)["spilled"]
    figure(f"a trial started after {taken['seconds']:.1f} s, for which its user's notebook spilled {spilled >> 20} MiB")
    second.send("take", kind="plain", size=card // 7)
    until(lambda: process_of(rig, second).get("state") == "queued")
    met = {
        "the notebook gives way": taken["got"] and spilled > 0,
        "quota": not first.ask("take", kind="plain", size=card // 10)["got"],
        "the waiter holds nobody up": probe.ask("take", kind="plain", size=card * 7 // 10)["got"],
    }
    rig.end([first])
    met["the second trial starts"] = second.read()["got"]
    rig.end([second])
    return met | {"the notebook is intact": notebook.ask("answer")["value"] == answer}


def test_a_day_with_a_service_a_notebook_and_two_sweeps(rig, start, figure):
    notebook = start("tenant", ALICE, evict=["frameworks", "spill"])  # it imports PyTorch meanwhile
    (service,) = ready(start("spinner", SERVICE, "high"))
    met = share_time(rig, start, service, figure) | share_memory(rig, start, notebook, figure)
    assert [target for target in met if not met[target]] == []
