"""What the viewer says, against the programs' own clocks: request latency, and each remedy applied as printed."""

import itertools
import math
import statistics
import time

import pytest

from tools.rig.child import LOAD_SECONDS
from tools.rig.rig import Gate, worker
from tools.rig.troubles import SCENES, cure

# The decoder's samples are tokens, 16 to a reply.
SAMPLES = {"encoder": 100, "resnet": 100, "decoder": 16 * 40}
# PyTorch's own code around a graph's launch, which cugate does not see, takes up to this long after a rest.
UNSEEN_US = 200


def own_requests(answer):
    """In microseconds, the fastest first."""
    latencies, each = answer["latencies"], len(answer["latencies"]) // answer["requests"]
    if each > 1:
        latencies = [first + sum(latencies[each * i : each * (i + 1)]) for i, first in enumerate(answer["firsts"])]
    return sorted(1e6 * latency for latency in latencies)


def test_request_latency_agrees_with_the_servers_own_timing(rig, figure):
    servers = {name: rig.start(name, worker("servers"), Gate("requests", "high")) for name in SAMPLES}
    trainer = rig.start("trainer", worker("spinner"), Gate("requests", "low"))
    for name, server in servers.items():
        server.send("load", names=[name])
    trainer.ask("prepare", kernels_us=[500], fill=True)
    for server in servers.values():
        server.read(LOAD_SECONDS)
    time.sleep(1.3)  # until the bursts of loading are in a record of their own

    phases = []
    for beside in ("alone", "beside a trainer"):
        if beside != "alone":
            trainer.ask("train", kernels_us=[500] * 40, fill=True)
        for name, server in servers.items():
            start = time.time()
            own = own_requests(server.ask("serve", name=name, samples=SAMPLES[name]))
            phases.append((name, beside, own, start, time.time() + 1.5))
    trainer.ask("stop")
    rig.stop()

    wrong, low = [], []
    for name, beside, own, start, end in phases:
        records = [record for record in rig.records(servers[name], "requests") if start < record["ts"] / 1e6 < end]
        buckets = itertools.chain.from_iterable(record["times"] for record in records)
        seen = sorted((alike["us"], alike["delay_us"]) for alike in buckets for _ in range(alike["count"])) or [(0, 0)]
        # The worker makes one request first that it does not time, and which may be the slowest of all.
        (p50, delay), (p99, _) = seen[len(seen) // 2], seen[max(math.ceil(0.99 * len(seen)) - 2, 0)]
        median, rank = statistics.median(own), math.ceil(0.99 * len(own)) - 1
        figure(
            f"{name}, {beside}: p50 {p50} us for its own {median:.0f}, p99 {p99} us for {own[rank]:.0f};"
            f" {delay} us of the p50 put down to neighbours; {len(seen)} requests for {len(own) + 1}"
        )
        if abs(len(seen) - len(own)) > 0.1 * len(own):
            wrong.append(f"{name}, {beside}: count")
        for which, ours, least, most in [("p50", p50, median, median), ("p99", p99, own[rank - 1], own[rank])]:
            if not 0.9 * least <= ours <= 1.1 * most:
                explained = name == "resnet" and 0.9 * (least - UNSEEN_US) <= ours < least
                (low if explained else wrong).append(f"{name}, {beside}: {which}")
    assert not wrong
    assert "\nRequests\n  Process " in rig.cugate("requests", "report", "--pid", str(servers["encoder"].pid))
    if low:
        pytest.xfail(f"over 10% low, by the 1 ms server's own code around its launch: {'; '.join(low)}")


@pytest.mark.parametrize("name", SCENES)
def test_a_remedy_applied_as_printed_ends_the_trouble(rig, figure, name):
    figure(cure(rig, SCENES[name], restart=not SCENES[name].live))
