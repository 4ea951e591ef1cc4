"""`spill` and `queue` with real PyTorch, on a full card."""

import time

import pytest

from tools.rig.child import LOAD_SECONDS, ask_all
from tools.rig.rig import Gate, worker

NO_ROUNDS = {"memory.threshold": '"100%"', "memory.target": '"100%"'}
SPILL = {"defaults.spill": "true"}
ALLOCATORS = ["backend:native", "expandable_segments:True"]
GIB = 1 << 30


@pytest.fixture(scope="module")
def loaded(whole_rig):
    """All import PyTorch at once, and leave the GPU alone until they are asked for something."""

    def start(board, settings, allocator=ALLOCATORS[0]):
        gate = Gate(board, settings=settings)
        return whole_rig.start(board, worker("hoarder"), gate, {"PYTORCH_CUDA_ALLOC_CONF": allocator})

    children = {name: [start("cache", SPILL | NO_ROUNDS), start("cache", NO_ROUNDS, name)] for name in ALLOCATORS}
    children["sweep"] = [start("sweep", {"defaults.queue": "true"}) for _ in range(6)]
    for group in children.values():
        ask_all(group, "imported", LOAD_SECONDS)
    yield children
    whole_rig.stop()


@pytest.fixture
def rig(whole_rig, loaded):
    yield whole_rig
    whole_rig.stop([child for group in loaded.values() for child in group])


def moved(rig, child):
    return sum(record["bytes"] for record in rig.records(child, "spill")) / GIB


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_own_cache_goes_first_and_then_a_neighbour_lends(rig, loaded, figure, allocator):
    notebook, job = children = loaded.pop(allocator)
    ask_all(children, "begin")
    notebook.ask("hold", share=0.4)
    job.ask("cache", share=0.5)
    assert job.ask("take", share=0.55)["got"]
    assert notebook.ask("check")["right"] and moved(rig, notebook) == 0

    taken = job.ask("take", share=0.62)
    assert taken["got"]
    job.finish()
    cell = notebook.ask("check")
    notebook.finish()
    figure(f"{moved(rig, notebook):.1f} GiB moved in {taken['seconds']:.1f} s, and was back in {cell['seconds']:.1f} s")
    assert cell["right"] and moved(rig, notebook) > 0


def test_six_growing_jobs_all_finish(rig, loaded, figure):
    jobs, start = loaded.pop("sweep"), time.monotonic()
    for job in jobs:
        job.send("job", share=0.3, passes=20)
        job.hang_up()
    answers = [answer for job in jobs for answer in job.finish(start + 60 - time.monotonic())]
    figure(f"{time.monotonic() - start:.1f} s; GiB moved: {[round(moved(rig, job), 1) for job in jobs]}")
    assert [answer["right"] for answer in answers] == [True] * 6
