"""Memory that no ordinary allocation takes is held to the limit too: stacks, the device's heap, and managed pools."""

import pytest
from harness import GiB, MiB, until
from memory import OUT_OF_MEMORY, program, record, status, warnings

STACK, HEAP = 0, 2
# For the simulated GPU's 16,384 threads, beyond the 1 KiB that each starts with.
DEEP_STACKS = 496 * MiB


def test_a_stack_that_passes_the_limit_is_refused(world):
    puppet = program(world, CUGATE_MEMORY_LIMIT="256MiB")
    assert puppet(f"cu.cuCtxSetLimit({STACK}, 32 * KiB), cu.get('cuCtxGetLimit', {STACK})") == (OUT_OF_MEMORY, 1024)
    assert record(world, "oom", outcome="limit")["wanted"] == DEEP_STACKS
    assert puppet(f"cu.cuCtxSetLimit({HEAP}, GiB), cu.cuCtxSetLimit({HEAP}, 64 * MiB)") == (OUT_OF_MEMORY, 0)


def test_a_stack_counts_for_as_long_as_it_is_large(world):
    puppet = program(world, f"cu.call('cuCtxSetLimit', {STACK}, 32 * KiB)", CUGATE_MEMORY_LIMIT="1GiB")
    assert puppet("cu.mem_info()[0], try_alloc(600 * MiB)") == (GiB - DEEP_STACKS, OUT_OF_MEMORY)
    assert puppet(f"cu.call('cuCtxSetLimit', {STACK}, KiB); cu.mem_info()[0], try_alloc(GiB)") == (GiB, 0)


@pytest.mark.parametrize("nvml", ["", "nvmlDeviceGetComputeRunningProcesses:3"], ids=["listed", "not listed"])
def test_a_kernel_whose_stack_passes_the_limit_is_counted_and_reported_once(world, nvml):
    puppet = program(world, CUGATE_MEMORY_LIMIT="256MiB", CUGATE_SIM_FAIL=nvml or None)
    puppet("cu.launch('deep'); cu.sync()")
    until(lambda: puppet.stderr)
    assert status(world, puppet)["memory"] == DEEP_STACKS
    assert puppet("try_alloc(MiB)") == OUT_OF_MEMORY
    (message,) = warnings(world, puppet)
    assert "240 MiB past its memory_limit" in message and puppet.stderr.count(message) == 1


@pytest.mark.parametrize("location", [0, 1], ids=["anywhere", "on the GPU"])
def test_a_managed_pool_is_held_to_the_limit(world, location):
    puppet = program(world, CUGATE_MEMORY_LIMIT="1GiB")
    puppet(f"pool = cu.get('cuMemPoolCreate', cu.pack('4i72x', 2, 0, {location}, 0))")
    puppet("take = lambda size: cu.get('cuMemAllocFromPoolAsync', size, pool, 0); p = take(768 * MiB)")
    assert puppet("cu.result(take, 512 * MiB), try_alloc(512 * MiB)") == (OUT_OF_MEMORY, OUT_OF_MEMORY)
    assert status(world, puppet)["memory_kinds"]["managed"] == 768 * MiB
    assert puppet("cu.call('cuMemFreeAsync', p, 0); cu.result(take, GiB)") == 0
