"""A program that allocates, maps or opens memory is about to use it."""

import time

import pytest
from harness import until
from memory import NO_ROUNDS, evict, record, status
from spilling import MiB, configure, program, spill, spilled

ON_TWO_GPUS = """
size = 34 * MiB; h = cu.mem_create(size); p = cu.mem_map(h, size); q, r = cu.alloc(8 * MiB), alloc_async(8 * MiB)
for each in (p, q, r): stamp(each, 4); copies[each + 4] = bytes(8 * MiB - 4)
cu.context(1); cu.context(0)
"""
SLOW_HOLDER = """
import threading
go, q = threading.Event(), cu.alloc(40 * MiB)
add_evictor(lambda _: (go.wait(), cu.free(q)))
"""
OPENERS = {
    "map": "cu.call('cuMemMap', cu.get('cuMemAddressReserve', size, 0, 0, 0), size, 0, h, 0)",
    "access": "cu.call('cuMemSetAccess', p, size, cu.pack('3i', cu.DEVICE, 0, 3), 1)",
    "peer": "cu.context(1); cu.call('cuCtxEnablePeerAccess', context, 0); cu.context(0)",
    "pool": "cu.call('cuMemPoolSetAccess', cu.get('cuDeviceGetDefaultMemPool', 0), cu.pack('3i', cu.DEVICE, 1, 3), 1)",
}


def spilled_program(world):
    configure(world)
    puppet = program(world, ON_TWO_GPUS, CUGATE_SIM_GPUS=2)
    assert spill(world, puppet) == 50 * MiB
    return puppet


@pytest.mark.parametrize("call", OPENERS)
def test_spilled_memory_comes_back_and_its_zeros_get_no_host_pages(world, call):
    puppet = spilled_program(world)
    puppet(OPENERS[call])
    assert spilled(world, puppet) == 0 and puppet("intact()")
    assert record(world, "restore")["zeros"] == record(world, "spill")["zeros"] == 44 * MiB


@pytest.mark.parametrize("call", OPENERS)
def test_on_a_full_gpu_the_call_works_on_host_memory(world, call):
    puppet = spilled_program(world)
    ballast = program(world, "cu.alloc(64 * MiB)", preload=False, CUGATE_SIM_GPUS=2)
    puppet(OPENERS[call])
    assert puppet("intact()") and spilled(world, puppet) == 50 * MiB
    ballast.exit()
    until(lambda: puppet("intact()") and spilled(world, puppet) == 0)


def test_a_call_that_meets_a_spill_waits_and_then_restores(world):
    configure(world, tables=f'{NO_ROUNDS}[gate]\nmax_wait = "10m"')
    puppet = program(world, ON_TWO_GPUS, CUGATE_SIM_GPUS=2)
    puppet("cu.stall('cuCtxSynchronize:300'); before = cu.calls('cuCtxSynchronize')")
    call = puppet.begin(f"while cu.calls('cuCtxSynchronize') == before: time.sleep(0.001)\n{OPENERS['access']}")
    evict(world, puppet)
    call.result()
    assert record(world, "restore")["zeros"] == 44 * MiB


def test_taking_access_away_brings_nothing_back(world):
    puppet = spilled_program(world)
    puppet("cu.call('cuMemSetAccess', p, size, cu.pack('3i', cu.DEVICE, 0, 0), 1)")
    assert spilled(world, puppet) == 50 * MiB


def idle_and_spilled(world, code):
    configure(world, 'idle_evict = "1s"\noom_wait = "1h"')
    puppet = program(world, code)
    record(world, "spill")
    evict(world, puppet)  # it is answered once the idle eviction has ended
    return puppet


@pytest.mark.parametrize("allocation", ["cu.alloc(40 * MiB)", "cu.mem_create(40 * MiB)", "alloc_async(40 * MiB)"])
def test_a_program_that_has_just_allocated_is_not_idle(world, allocation):
    puppet = idle_and_spilled(world, "p = cu.alloc(2 * MiB)")
    puppet("cu.free(p)")  # so that no restore comes first
    began = time.time()
    puppet(allocation)
    (again,) = until(lambda: world.logs("spill")[1:])
    assert again["ts"] / 1e6 >= began + 1


def test_idle_evict_does_not_undo_a_slow_restore(world):
    puppet = idle_and_spilled(world, "plain(40 * MiB)")
    assert puppet("cu.stall('cuMemCreate:100'); intact()")
    (again,) = until(lambda: world.logs("spill")[1:])
    assert again["ts"] >= record(world, "restore")["ts"] + 1_000_000


def test_an_allocation_that_has_waited_long_is_not_taken_back(world):
    puppet = idle_and_spilled(world, "p = cu.alloc(2 * MiB)")
    slow = world.path / "slow.toml"
    slow.write_text(f'{NO_ROUNDS}[defaults]\noom_wait = "1h"')
    holder = program(world, SLOW_HOLDER, CUGATE_CONFIG=slow)
    allocation = puppet.begin("cu.free(p); cu.alloc(40 * MiB)")
    until(lambda: status(world, puppet)["memory_wait_us"] > 1_500_000)
    began = time.time()
    holder("go.set()")
    allocation.result()
    (again,) = until(lambda: world.logs("spill")[1:])
    assert again["ts"] / 1e6 >= began + 1
