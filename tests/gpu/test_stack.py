"""The stacks of a GPU's threads are held to the memory limit, or reported. It needs a GPU of 100,000 threads or more."""

from pathlib import Path

import pytest

from tools.rig.rig import Gate

OUT_OF_MEMORY = 2


@pytest.fixture(scope="module")
def program(whole_rig):
    build, path = whole_rig.compile(Path(__file__).parent / "programs/stack.cu", "stack", "-arch=native")
    build.finish(90)
    return path


@pytest.fixture
def run(rig, program, figure):
    def run(way):
        child = rig.start(way, [str(program), way], Gate("stack", settings={"defaults.memory_limit": '"2GiB"'}))
        (outcome,) = child.finish(30)
        outcome["said"] = [record["message"] for record in rig.records(child, "warning")]
        figure(str(outcome))
        return outcome

    return run


def test_a_stack_within_the_limit_is_granted(run):
    outcome = run("small")
    assert (outcome["result"], outcome["stack"], outcome["more"], outcome["said"]) == (0, 2 << 10, 0, [])


def test_a_stack_past_the_limit_is_refused(run):
    outcome = run("large")
    assert (outcome["result"], outcome["stack"], outcome["more"]) == (OUT_OF_MEMORY, 1 << 10, 0)


def test_a_kernel_that_needs_one_is_counted_and_reported(run):
    outcome = run("launch")
    assert (outcome["result"], outcome["free"], outcome["more"]) == (0, 0, OUT_OF_MEMORY)
    assert sum("past its memory_limit" in message for message in outcome["said"]) == 1
