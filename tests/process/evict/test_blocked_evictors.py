"""An evictor may need a lock whose owner waits for memory, behind the neighbour that asked for the eviction."""

import pytest
from harness import MiB, until
from memory import NO_ROUNDS, OUT_OF_MEMORY, TORCH, program, record, status

# `lock` stands for the one that PyTorch holds through an allocation, and needs to empty its cache.
HOLDER = f"""{TORCH}
import threading
lock, entered = threading.Lock(), threading.Event()
blocks.extend(cu.alloc(4 * MiB) for _ in range(12))
for block in blocks: cu.call("cuMemsetD8_v2", block, 1, 4 * MiB)  # zeros would take no room on the host
lock.acquire()
def take_lock(*_):
    entered.set()
    with lock: pass
"""


def behind_a_neighbour(world, evictor, defaults="", meanwhile="", **options):
    """The holder, whose evictor is blocked, the neighbour's allocation, and the holder's own, which waits behind it."""
    world.env["CUGATE_SIM_MEMORY"] = str(64 * MiB)
    world.config(f'{NO_ROUNDS}[defaults]\noom_wait = "1h"\n{defaults}')
    holder = program(world, HOLDER + evictor, **options)
    theirs = program(world, "cu.alloc(2 * MiB); add_evictor(lambda _: None)").begin("try_alloc(32 * MiB)")
    until(lambda: holder("entered.is_set()"))
    holder(meanwhile + "\nNone")
    return holder, theirs, holder.begin("cu.context(); try_alloc(8 * MiB)", thread="allocator")


@pytest.mark.parametrize(
    ("name", "evictor"), [("frameworks", "torch.cuda.empty_cache = take_lock"), ("callbacks", "add_evictor(take_lock)")]
)
def test_a_spill_does_not_wait_for_the_evictor(world, name, evictor):
    holder, theirs, own = behind_a_neighbour(world, evictor, CUGATE_SPILL="true")
    assert theirs.result() == 0
    own.result()
    holder("lock.release()")
    assert record(world, "evict", evictor=name)["freed"] == 0
    assert record(world, "evict", evictor="spill")["freed"] >= 18 * MiB


def test_the_neighbour_does_not_wait_for_a_holder_that_cannot_spill(world):
    _, theirs, own = behind_a_neighbour(world, "add_evictor(take_lock)")
    assert (theirs.result(), own.result()) == (OUT_OF_MEMORY, 0)


def test_a_slow_callback_makes_up_for_a_spill_that_falls_short(world):
    slow = "add_evictor(lambda _: (take_lock(), drop())); add_evictor(lambda _: None)"
    holder, theirs, _ = behind_a_neighbour(world, slow, 'spill_limit = "4MiB"', CUGATE_SPILL="true")
    assert 0 < record(world, "evict", evictor="spill")["freed"] <= 4 * MiB
    until(lambda: theirs.done() or status(world, holder)["memory_wait_us"] > 1_500_000)
    assert not theirs.done() and holder("len(calls)") == 1
    holder("lock.release()")
    assert theirs.result() == 0


def test_no_spill_goes_ahead_during_a_capture(world):
    capture = "s = cu.stream(); capture = cu.capture(s, cu.RELAXED); capture.__enter__(); cu.spin(1, s)"
    holder, theirs, _ = behind_a_neighbour(world, "add_evictor(take_lock)", meanwhile=capture, CUGATE_SPILL="true")
    until(lambda: theirs.done() or status(world, holder)["memory_wait_us"] > 1_000_000)
    assert status(world, holder)["spilled"] == 0 and not world.logs("spill")
    holder("capture.__exit__(); lock.release()")
    assert theirs.result() == 0
