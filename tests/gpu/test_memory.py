"""What cugate does to memory. The speeds, and the rescue from PyTorch's default cache, are in the benchmark."""

import json
import time

import pytest

from tools.rig.child import LOAD_SECONDS
from tools.rig.rig import Gate, worker

MIB = 1 << 20
LIMIT = 0.2
LIMITED = {"defaults.memory_limit": f'"{LIMIT:.0%}"'}
# Each one's worker, and its environment.
PROGRAMS = {
    "native": ("hoarder", {"PYTORCH_CUDA_ALLOC_CONF": "backend:native"}),
    "expandable_segments": ("hoarder", {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"}),
    "cudaMallocAsync": ("hoarder", {"PYTORCH_CUDA_ALLOC_CONF": "backend:cudaMallocAsync"}),
    "JAX": ("preallocator", {"XLA_PYTHON_CLIENT_PREALLOCATE": "true", "XLA_PYTHON_CLIENT_MEM_FRACTION": "0.75"}),
    "CuPy": ("pooler", {}),
}
UNDER_A_LIMIT = ["native", "expandable_segments", "cudaMallocAsync", "JAX"]
DONORS = ["expandable_segments", "cudaMallocAsync", "CuPy"]


@pytest.fixture(scope="module")
def loaded(whole_rig):
    """The frameworks load all at once, and leave the GPU alone until they are asked for something."""

    def start(name, gate):
        program, env = PROGRAMS[name]
        return whole_rig.start(name, worker(program), gate, env)

    children = {("limit", name): start(name, Gate("limit", settings=LIMITED)) for name in UNDER_A_LIMIT}
    children |= {("donor", name): start(name, Gate("donor")) for name in DONORS}
    yield children | {"watcher": whole_rig.start("watcher", worker("allocator"))}
    whole_rig.stop()


@pytest.fixture
def watcher(loaded):
    """Without cugate. A process's figure is the growth of the GPU's use, since a container may hide NVML's list."""
    return loaded["watcher"]


@pytest.fixture
def rig(whole_rig, loaded, watcher):
    """Ends what the test started or took from `loaded`, and waits for its memory."""
    before = watcher.ask("memory")["used"]
    yield whole_rig
    whole_rig.stop(list(loaded.values()))
    deadline = time.monotonic() + 3
    while watcher.ask("memory")["used"] > before + 16 * MIB and time.monotonic() < deadline:
        time.sleep(0.01)


def shown(rig, board):
    gpus = json.loads(rig.cugate(board, "status", "--json"))["gpus"]
    (process,) = (process for gpu in gpus for process in gpu["processes"])
    return process


def mebibytes(kinds):
    return {kind: size // MIB for kind, size in kinds.items() if size}


def test_every_allocator_is_counted(rig, watcher, figure):
    before = watcher.ask("memory")["used"]
    child = rig.start("allocator", worker("allocator"), Gate("kinds", settings=LIMITED))
    total = child.ask("memory")["total"]
    nvml = child.ask("nvml")
    figure(f"pid {child.pid}; NVML lists (pid, MiB) {[(pid, size // MIB) for pid, size in nvml['users']]}")
    errors = {}
    for kind in ("plain", "pitched", "array", "virtual", "pool", "graph"):
        assert child.ask("take", kind=kind, size=512 * MIB)["got"], (kind, errors)
        process, used = shown(rig, "kinds"), watcher.ask("memory")["used"] - before
        errors[kind] = (process["memory"] - used) // MIB
    figure(f"the ledger less the driver's figure, in MiB: {errors}; {mebibytes(process['memory_kinds'])}")
    past = {
        kind: child.ask("take", kind=kind, size=total // (2 * MIB) * 2 * MIB - 1024 * MIB)["got"]
        for kind in ("plain", "virtual", "pool", "graph")
    }
    assert not any(past.values()), past
    assert nvml["total"] == total == pytest.approx(LIMIT * watcher.ask("memory")["total"], rel=0.001)
    assert max(map(abs, errors.values())) * MIB < total / 100


def test_twelve_quarters(rig, figure):
    # No failed allocation is tried again, so the queue alone must do it.
    gate = Gate("queue", settings={"defaults.memory_reserve": '"25%"', "defaults.oom_wait": '"0"'})
    start = time.monotonic()
    jobs = [rig.start(f"job-{index}", worker("allocator"), gate) for index in range(12)]
    for job in jobs:
        job.send("job", share=0.25, seconds=1.2)
        job.hang_up()
    spans = [span for job in jobs for span in job.finish(start + 45 - time.monotonic())]
    queued = sum(bool(rig.records(job, "queue")) for job in jobs)
    together = max(sum(other["start"] <= span["start"] < other["end"] for other in spans) for span in spans)
    figure(f"{len(spans)} finished in {time.monotonic() - start:.1f} s; {queued} queued, {together} ran at once")
    assert len(spans) == 12
    assert queued and together > 1


@pytest.mark.parametrize("name", UNDER_A_LIMIT)
def test_limit(rig, loaded, watcher, figure, name):
    child, before = loaded.pop(("limit", name)), watcher.ask("memory")
    limit = before["total"] * LIMIT
    child.ask("imported", LOAD_SECONDS)
    watcher.ask("watch")
    try:
        run = child.ask("exhaust")
    finally:
        peak = (watcher.ask("stop")["peak"] - before["used"]) / limit
    seen, process = [total / limit for total in run["totals"]], shown(rig, "limit")
    figure(
        f"saw {', '.join(f'{size:.1%}' for size in seen)} of its limit; the driver's peak was {peak:.1%} (limit 102%),"
        f" the ledger's {process['memory_peak'] / limit:.1%}; {mebibytes(process['memory_kinds'])}"
    )
    assert (run["right"], run["allocator"]) == (True, name)
    # JAX's figure comes from its pool, which some versions size by the free memory.
    assert seen == pytest.approx([1] * len(seen), abs=0.08 if name == "JAX" else 0.001)
    assert (0.7 if name == "JAX" else 0.95) < peak <= 1.02
    child.finish()


@pytest.mark.parametrize("name", DONORS)
def test_idle_cache_is_given_back(rig, loaded, figure, name):
    idle, asker = loaded.pop(("donor", name)), rig.start("asker", worker("allocator"), Gate("donor"))
    asker.send("memory")
    idle.ask("begin", LOAD_SECONDS)
    total = asker.read()["total"]
    cached = idle.ask("cache", share=0.7)["share"]
    taken = asker.ask("take", kind="plain", size=int(0.6 * total))
    right = idle.ask("begin")["right"]
    idle.finish()
    evictions = [(each["evictor"], each["freed"] // MIB) for each in rig.records(idle, "evict")]
    figure(f"60% beside a cache of {cached:.0%} took {taken['seconds']:.2f} s; (evictor, MiB) {evictions}")
    assert cached == pytest.approx(0.7, abs=0.03)
    assert taken["got"] and right
    assert sum(freed for _, freed in evictions) * MIB > 0.3 * total
    assert rig.records(idle, "warning") == []
