"""An evictor may need a lock whose owner waits for memory, behind the neighbour that asked for the eviction."""

import pytest
from harness import MiB, until
from memory import NO_ROUNDS, OUT_OF_MEMORY, TORCH, evict, program, warnings

# `lock` stands for the one that PyTorch holds through an allocation, and needs to empty its cache.
HOLDER = f"""{TORCH}
import threading
lock, entered = threading.Lock(), threading.Event()
cu.alloc(48 * MiB)
lock.acquire()
def take_lock(*_):
    entered.set()
    with lock: pass
"""


def behind_a_neighbour(world, evictor, oom_wait="1h", **options):
    """The holder, whose evictor is blocked, the neighbour's allocation, and the holder's own, which waits behind it."""
    world.env["CUGATE_SIM_MEMORY"] = str(64 * MiB)
    world.config(f'{NO_ROUNDS}[defaults]\noom_wait = "{oom_wait}"')
    holder = program(world, HOLDER + evictor, **options)
    theirs = program(world, "cu.alloc(2 * MiB); add_evictor(lambda _: None)").begin("try_alloc(32 * MiB)")
    until(lambda: holder("entered.is_set()"))
    return holder, theirs, holder.begin("cu.context(); try_alloc(8 * MiB)", thread="allocator")


@pytest.mark.parametrize(
    "evictor", ["torch.cuda.empty_cache = take_lock", "add_evictor(take_lock)"], ids=["framework", "callback"]
)
def test_a_spill_does_not_wait_for_the_evictor(world, evictor):
    holder, theirs, own = behind_a_neighbour(world, evictor, CUGATE_SPILL="true")
    assert theirs.result() == 0
    own.result()
    holder("lock.release()")
    assert not [message for message in warnings(world, holder) if "has not returned" in message]


def test_the_neighbour_does_not_wait_for_a_holder_that_cannot_spill(world):
    _, theirs, own = behind_a_neighbour(world, "add_evictor(take_lock)")
    assert (theirs.result(), own.result()) == (OUT_OF_MEMORY, 0)


def test_a_callback_that_was_left_early_and_never_returns_is_reported(world):
    holder, _, own = behind_a_neighbour(world, "add_evictor(take_lock)", oom_wait="4s", CUGATE_SPILL="true")
    own.result()

    def is_reported():
        evict(world, holder)
        return any("callback 1 has not returned in 2s" in record["message"] for record in world.logs("warning"))

    until(is_reported)
