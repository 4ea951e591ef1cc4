"""What cugate does to time and to priorities. Each test has the GPU to itself."""

import itertools
import json
import statistics
import time

import pytest

from tools.rig.child import ask_all
from tools.rig.rig import Gate, worker
from tools.rig.stats import steps_between


def spinners(rig, *gates, us=250):
    """Workers that have loaded their kernel and are idle."""
    children = [rig.start(f"spinner-{index}", worker("spinner"), gate) for index, gate in enumerate(gates)]
    ask_all(children, "burst", count=8, us=us)
    return children


def turns(first, second):
    """While both jobs had work: the length in ms of each unbroken run of one job's kernels."""
    start, end = max(first[0][0], second[0][0]), min(first[-1][1], second[-1][1])
    merged = sorted((*kernel, job) for job, kernels in enumerate([first, second]) for kernel in kernels)
    shared = [kernel for kernel in merged if start <= kernel[0] <= end]
    runs = [list(run) for _, run in itertools.groupby(shared, key=lambda kernel: kernel[2])]
    return [(after[0][0] - run[0][0]) / 1e6 for run, after in itertools.pairwise(runs)]


@pytest.mark.parametrize("graph", [False, True], ids=["stream", "graph"])
def test_one_permit_makes_turns(rig, figure, graph):
    gate = Gate("turns", settings={"gate.permits": "1", "gate.quantum": '"20ms"'})
    children = spinners(rig, None, None, gate, gate)
    sliced, gated = (
        turns(*(reply["kernels"] for reply in ask_all(pair, "burst", count=2000, us=250, graph=graph)))
        for pair in (children[:2], children[2:])
    )
    # The kernels that the leaving job had begun can interleave with the next job's, in slivers.
    whole = [turn for turn in gated if 10 <= turn <= 40]
    share = sum(whole) / sum(gated)
    figure(
        f"{len(whole)} turns of 10-40 ms fill {share:.0%} of the run (median {statistics.median(whole or [0]):.1f} ms);"
        f" the driver's turns: {statistics.median(sliced):.1f} ms"
    )
    assert statistics.median(sliced) < 10, "the driver's own turns are too long for this test to tell anything"
    assert len(whole) >= 20
    assert share >= 0.85
    for child in children[2:]:
        child.finish()
        assert rig.refusals(child) == []


def test_long_graph_pauses_midway(rig, figure):
    def intruders(batch, server):
        batch.ask("burst", count=1200, us=250, graph=True, announce=True)
        time.sleep(0.05)  # well into the graph's 300 ms
        request = server.ask("burst", count=160, us=250)["kernels"]
        starts = [start for start, _ in batch.read()["kernels"]]
        assert starts[0] < request[0][0] and request[-1][1] < starts[-1], "the request was not inside the graph"
        return sum(request[0][0] < start < request[-1][1] for start in starts)

    children = spinners(rig, None, None, Gate("midway", "low"), Gate("midway", "high"))
    sliced, gated = intruders(*children[:2]), intruders(*children[2:])
    figure(f"{gated} of the graph's kernels ran during a 40 ms request; {sliced} without cugate")
    assert gated <= 16 < sliced


@pytest.mark.parametrize("setting", ["auto", "keep", -1])
def test_stream_priority(rig, figure, setting):
    (child,) = spinners(rig, Gate("streams", "high", {"defaults.stream_priority": json.dumps(setting)}))
    asked = [0, -1, -100]
    streams = [child.ask("new_stream", priority=priority) for priority in asked]
    reported, greatest = [stream["priority"] for stream in streams], streams[0]["greatest"]
    figure(f"asked for {asked}, reported {reported}")
    # Half of an odd range can be rounded either way.
    offsets = {"auto": [greatest // 2, -(-greatest // 2)], "keep": [0]}.get(setting, [setting])
    assert reported in [[max(priority + offset, greatest) for priority in asked] for offset in offsets]
    assert [stream["flags"] for stream in streams] == [1, 1, 1]


def test_status_and_set(rig):
    (child,) = spinners(rig, Gate("status"))

    def shown():
        gpus = json.loads(rig.cugate("status", "status", "--json"))["gpus"]
        (process,) = (process for gpu in gpus for process in gpu["processes"])
        return process

    before = shown()
    assert before["pid"] == child.pid
    rig.cugate("status", "set", str(child.pid), "priority=high")
    deadline = time.monotonic() + 5
    while (now := shown())["priority"] == before["priority"] or now["launches"] != 8:
        assert time.monotonic() < deadline, now


@pytest.mark.parametrize("taker", ["managed", "unmanaged"])
def test_eviction_callback(rig, figure, taker):
    gate = Gate(f"evict-{taker}")
    idle, hog = spinners(rig, gate, gate if taker == "managed" else None)
    assert idle.ask("add_evictor")["id"] > 0
    hog.ask("fill", share=0.78)
    assert idle.ask("evictions", wait=0.3)["times"] == [], "called below the threshold"
    crossing = hog.ask("fill", share=0.82)
    times = idle.ask("evictions", wait=3)["times"]
    assert times, "not called in 3 s"
    delay = times[0] - crossing["start"]
    figure(f"called {delay * 1000:.0f} ms after the allocation began (limit 250)")
    assert 0 < delay < 0.25


@pytest.mark.parametrize("holder_kind", ["driver", "pytorch"])
def test_killed_holder(rig, figure, holder_kind):
    # Nothing but the holder's death may let the waiter in.
    settings = {"gate.permits": "1", "gate.max_wait": '"20s"', "defaults.linger": '"50ms"'}
    board = f"killed-{holder_kind}"
    program = worker("trainers" if holder_kind == "pytorch" else "spinner")
    holder = rig.start("holder", program, Gate(board, "high", settings))
    (waiter,) = spinners(rig, Gate(board, "normal", settings))
    if holder_kind == "pytorch":
        holder.ask("load", 90, names=["unsynced"])
        holder.ask("train", name="unsynced")
    else:
        holder.ask("train", kernels_us=[250] * 400)
    waiter.send("burst", count=1, us=250)
    assert waiter.poll(0.5) is None, "the waiter ran beside the holder"
    killed = time.monotonic()
    holder.kill()
    delay = waiter.read(5)["done"] - killed
    figure(f"the next kernel ended {delay * 1000:.0f} ms after SIGKILL (limit 300)")
    assert delay < 0.3


def test_server_beside_training(rig, figure):
    servers = [rig.start("server", worker("servers"), gate) for gate in (None, Gate("serve", "high"))]
    trainers = [rig.start("trainer", worker("trainers"), gate) for gate in (None, Gate("serve"))]
    for trainer in trainers:
        trainer.send("load", names=["eager"])
    ask_all(servers, "load", 90, names=["encoder"])
    for trainer in trainers:
        trainer.read(90)
    alone = statistics.median(servers[0].ask("serve", name="encoder", samples=50)["latencies"])

    def beside(server, trainer):
        trainer.ask("train", name="eager")
        served = server.ask("serve", name="encoder", samples=100)
        steps = steps_between(trainer.ask("stop")["boundaries"], served["start"], served["end"])
        return statistics.median(served["latencies"]) / alone, steps / (served["end"] - served["start"])

    (sliced, sliced_rate), (gated, gated_rate) = map(beside, servers, trainers)
    figure(
        f"median {gated:.2f}x of {alone * 1000:.2f} ms (limit 1.15) at {gated_rate:.1f} steps/s;"
        f" time-slicing {sliced:.2f}x at {sliced_rate:.1f} steps/s"
    )
    assert gated <= 1.15
    assert gated_rate > sliced_rate / 2, "the latency came from starving the trainer"
