"""The queue for memory, with PyTorch's own way of starting CUDA."""

import json
import os
import signal
import sys
import time

from tools.rig.child import LOAD_SECONDS
from tools.rig.rig import Gate, worker

WAITER = """
import json, signal, time
signal.signal(signal.SIGINT, signal.default_int_handler)
import torch
print("{}", flush=True)
try:
    try:
        torch.ones(1, device="cuda")
    except RuntimeError:
        time.sleep(0)  # Python handles no signal while an extension's exception is on its way up
    how = "returned"
except KeyboardInterrupt:
    how = "interrupted"
print(json.dumps({"how": how}), flush=True)
"""


def test_ctrl_c_ends_pytorchs_wait_for_a_reserve(rig, figure):
    gate = Gate("ctrl-c", settings={"defaults.memory_reserve": '"60%"'})
    rig.start("holder", worker("allocator"), gate).ask("memory")
    waiter = rig.start("waiter", [sys.executable, "-c", WAITER], gate)
    waiter.read(LOAD_SECONDS)

    def states():
        gpus = json.loads(rig.cugate("ctrl-c", "status", "--json"))["gpus"]
        return [process["state"] for gpu in gpus for process in gpu["processes"]]

    deadline = time.monotonic() + 20
    while "queued" not in states():
        assert time.monotonic() < deadline, states()
        time.sleep(0.1)
    start = time.monotonic()
    os.kill(waiter.pid, signal.SIGINT)
    assert waiter.read(10) == {"how": "interrupted"}
    figure(f"Python {sys.version.split()[0]} had its KeyboardInterrupt after {time.monotonic() - start:.2f} s")
    waiter.finish(10)
