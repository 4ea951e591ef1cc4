"""Two hundred kills among programs that share one permit. The survivors keep their bytes, and stay gated.

Most victims are the soak's actor, which starts quickly, and a few are PyTorch trainers. For a dry run without PyTorch,
set CUGATE_SIM_DIR, and put the simulated driver in LD_LIBRARY_PATH.
"""

import json
import mmap
import os
import random
import signal
import sys
import tempfile
import time
from pathlib import Path

import pytest

from tools.rig.rig import ROOT, Gate

KILLS, AT_ONCE, SECONDS, TRAINERS = 200, 12, 90, 4
SIMULATED = "CUGATE_SIM_DIR" in os.environ
TRAINER = [sys.executable, str(Path(__file__).parent / "programs/deterministic.py")]
# `max_wait` is out of reach, so only the protocol itself lets a process go on.
SETTINGS = {"gate.permits": "1", "gate.quantum": '"2ms"', "gate.max_wait": '"10m"'}
SPILL = {"defaults.evict": '["callbacks", "pools", "spill"]'}
KINDS = [{}, {}, SPILL, {"defaults.memory_reserve": '"64MiB"'}]
# Indices of the shared words. Each actor counts its steps in one from STEPS on.
REST, NEVER, RUNNING, RELEASE, RAN, STEPS = range(6)


@pytest.fixture
def words():
    with tempfile.NamedTemporaryFile(dir="/dev/shm") as file:
        file.truncate(4096)
        yield file.name, memoryview(mmap.mmap(file.fileno(), 0)).cast("I")


def test_two_hundred_kills(rig, words, figure):
    path, words = words
    dice = random.Random(1)
    env = {"PUPPET_WORDS": path, "ACTOR_KERNELS": str(ROOT / "tests/process/harness/inside/kernels.ptx")}

    def actor(name, *script, settings=None):
        return rig.start(
            name, [str(program), "open", *script], Gate("kills", settings=SETTINGS | (settings or {})), env
        )

    def trainer(name, gated=True):
        gate = Gate("kills", settings=SETTINGS) if gated else None
        child = rig.start(name, TRAINER, gate, {"CUBLAS_WORKSPACE_CONFIG": ":4096:8"})
        child.send("build", graph=False)
        return child

    def victim(word):
        """With the step at which it dies. A quarter die while they start."""
        words[word] = 0
        child = actor("victim", f"soak {dice.getrandbits(30)} {word} {NEVER} 0", settings=dice.choice(KINDS))
        return child, 0 if dice.random() < 0.25 else dice.randint(1, 10), time.monotonic() + dice.random() * 0.2

    def members():
        gpus = json.loads(rig.cugate("kills", "status", "--json"))["gpus"]
        return {process["pid"]: process["state"] for gpu in gpus for process in gpu["processes"]}

    def until(condition, what):
        deadline = time.monotonic() + 10
        while not condition():
            assert time.monotonic() < deadline, f"waited for {what}\n{rig.cugate('kills', 'status')}"
            time.sleep(0.01)

    def strike(child):
        if child.wait(0):
            raise child.failure("ended by itself")
        child.kill()

    trainers = [] if SIMULATED else [trainer(f"trainer-{index}") for index in range(1 + TRAINERS)]
    control = None if SIMULATED else trainer("control", gated=False)
    for child in trainers:
        child.send("train")
    flags = (f"-I{ROOT}/shim/include", "-cudart=none", "-lcuda", "-ldl", "-lpthread")
    compiler, program = rig.compile(ROOT / "tests/process/programs/actor.c", "actor", *flags)
    compiler.finish(30)
    witnesses = [
        actor(f"witness-{index}", f"soak {index} {STEPS + index} {REST} 0", settings=settings)
        for index, settings in enumerate([{}, SPILL])
    ]
    victims = {word: victim(word) for word in range(STEPS + 2, STEPS + 2 + AT_ONCE)}
    doomed = dict.fromkeys(trainers[1:], 0)  # how many answers each has given: the second says that it trains

    began = last_step = time.monotonic()
    kills, steps, longest = 0, 0, 0.0
    while kills + len(doomed) < KILLS or doomed:
        now = time.monotonic()
        assert now - began < SECONDS, f"{kills} kills in {SECONDS} s\n{rig.cugate('kills', 'status')}"
        if words[STEPS] != steps:
            steps, longest, last_step = words[STEPS], max(longest, now - last_step if steps else 0), now
        for word, (child, span, not_before) in victims.items():
            if words[word] >= span and now >= not_before and kills + len(doomed) < KILLS:
                strike(child)
                victims[word], kills = victim(word), kills + 1
        for child in list(doomed):
            doomed[child] += child.poll(0) is not None
            if doomed[child] == 2 and dice.random() < 0.05:
                strike(child)
                del doomed[child]
                kills += 1
        time.sleep(0.005)
    seconds = time.monotonic() - began
    for child, _, _ in victims.values():
        strike(child)
    figure(
        f"{kills + AT_ONCE} kills in {seconds:.0f} s, {len(trainers[1:])} of PyTorch; a witness made {steps} steps,"
        f" at most {longest:.2f} s apart{' (simulated)' if SIMULATED else ''}"
    )

    rig.cugate("kills", "evict", str(witnesses[1].pid))
    words[REST] = 1
    for witness in witnesses:
        witness.finish(10)  # It reads its blocks back, and fails if a byte has changed.
    assert words[STEPS] and words[STEPS + 1]
    if control:
        trainers[0].read(10), trainers[0].read(10)
        got = trainers[0].ask("stop", 10)
        control.read(10)
        assert got == control.ask("reach", 15, steps=len(got["losses"])), "the surviving trainer's losses changed"
        trainers[0].finish(10)

    holder = actor("holder", f"hold {RUNNING} {RELEASE}", "sync")
    until(lambda: words[RUNNING], "a newcomer to get the permit")
    waiter = actor("waiter", f"signal {RAN}", "sync")
    until(lambda: words[RAN] or members().get(waiter.pid) == "waiting", "another to wait")
    assert not words[RAN] and set(members()) == {holder.pid, waiter.pid}
    os.kill(holder.pid, signal.SIGKILL)
    until(lambda: words[RAN], "the waiter to run")
