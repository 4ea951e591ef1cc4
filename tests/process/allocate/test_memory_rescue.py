"""An allocation that fails asks the neighbours."""

import pytest
from harness import GiB, MiB, until
from memory import NO_ROUNDS, OUT_OF_MEMORY, TORCH, cache, program, record, watch

# With this, a rescue that waits for nothing outlasts the test.
PATIENT = NO_ROUNDS + '[defaults]\noom_wait = "1h"\n'
HELD = "import threading; go = threading.Event(); add_evictor(lambda wanted: (go.wait(), drop(wanted)))"
GRAPH = """
s = cu.stream()
with cu.capture(s) as captured:
    cu.call("cuMemFreeAsync", alloc_async(4 * GiB, s), s)
cu.launch_graph(cu.instantiate(captured.graph), s)
"""


@pytest.fixture(autouse=True)
def _patient(world):
    world.config(PATIENT)


@pytest.mark.parametrize(
    "allocate",
    ["cu.alloc(4 * GiB)", "alloc_async(4 * GiB)", "cu.mem_create(4 * GiB)", GRAPH],
    ids=["plain", "pool", "virtual", "graph"],
)
def test_a_neighbour_frees_what_is_missing(world, allocate):
    neighbour = cache(world, 6)
    program(world, allocate)
    assert record(world, "oom", outcome="rescued")["wanted"] == 4 * GiB
    assert record(world, "evict", reason="oom", pid=neighbour.pid)["freed"] == 2 * GiB


def test_a_context_is_rescued_too(world):
    world.env["CUGATE_SIM_CONTEXT"] = str(600 * MiB)
    neighbour = cache(world, 7)
    program(world)
    assert neighbour("len(blocks)") == 6


def test_the_lowest_priority_goes_first_and_a_higher_one_never(world):
    high, normal, low = (cache(world, 2, CUGATE_PRIORITY=priority) for priority in ("high", "normal", "low"))
    asker = program(world, "fill(4)")
    assert [puppet("len(blocks)") for puppet in (high, normal, low)] == [2, 2, 0]
    assert asker("try_alloc(3 * GiB)") == OUT_OF_MEMORY
    assert normal("calls") == [], "evicted although that could not have been enough"
    assert asker("try_alloc(2 * GiB), try_alloc(GiB)") == (0, OUT_OF_MEMORY)
    assert high("calls") == []


def test_when_nobody_can_help_the_error_comes_at_once_and_names_the_holders(world):
    holder = program(world, "fill(5); add_evictor(lambda wanted: None)")
    program(world, "fill(1)", preload=False)
    assert program(world)("try_alloc(4 * GiB)") == OUT_OF_MEMORY
    failure = record(world, "oom", outcome="failed")
    assert [(each["pid"], each["memory"]) for each in failure["holders"]] == [(holder.pid, 5 * GiB)]
    assert failure["unmanaged"] == GiB
    assert holder("len(calls)") == 1


def test_a_lone_search_neither_waits_for_its_own_evictors_nor_floods_the_log(world):
    puppet = program(world, f"fill(6); {HELD}")
    assert puppet("{try_alloc(4 * GiB) for _ in range(500)}, cu.calls('cuMemAlloc')") == ({OUT_OF_MEMORY}, 506)
    assert puppet.exit() == 0
    assert 0 < len(world.logs("oom")) < 200


def test_freed_bytes_are_kept_for_the_first_waiter(world):
    holder = program(world, f"fill(6); {HELD}")
    first, second = program(world), program(world)
    early = first.begin("try_alloc(4 * GiB)")
    until(lambda: holder("calls"))
    late = second.begin("try_alloc(2 * GiB)")  # It would fit now.
    watch(holder)
    assert not late.done()
    assert program(world, CUGATE_PRIORITY="high")("cu.free(cu.alloc(GiB))") is None
    holder("go.set()")
    assert (early.result(), late.result()) == (0, 0)


def test_a_hopeless_allocation_does_not_queue(world):
    program(world, "fill(2)", preload=False)
    holder = program(world, f"fill(4); {HELD}")
    program(world).begin("try_alloc(4 * GiB)")
    until(lambda: holder("calls"))
    assert program(world)("try_alloc(7 * GiB)") == OUT_OF_MEMORY


@pytest.mark.parametrize("fate", ["kill", "stop"])
def test_a_waiter_or_a_donor_that_dies_or_stops_holds_nobody_up(world, fate):
    world.config(PATIENT + '[gate]\nmax_wait = "500ms"')
    holder = program(world, f"fill(6); {HELD}")
    first, second = program(world), program(world)
    first.begin("try_alloc(4 * GiB)")
    until(lambda: holder("calls"))
    late = second.begin("try_alloc(2 * GiB)")
    getattr(first, fate)()
    assert late.result() == 0
    third = program(world).begin("try_alloc(2 * GiB)")
    watch(holder)
    getattr(holder, fate)()
    assert third.result() in ((0, OUT_OF_MEMORY) if fate == "kill" else (OUT_OF_MEMORY,))


def test_the_wait_ends_after_oom_wait(world):
    holder = program(world, f"fill(6); {HELD}")
    impatient = world.path / "impatient.toml"
    impatient.write_text('[defaults]\noom_wait = "200ms"')
    assert program(world, CUGATE_CONFIG=impatient)("try_alloc(4 * GiB)") == OUT_OF_MEMORY
    assert record(world, "oom", outcome="failed")["waited_us"] >= 200_000
    assert holder("len(calls)") == 1


def test_a_slow_neighbour_does_not_hide_the_next(world):
    program(world, f"fill(3); {HELD}", CUGATE_PRIORITY="low")
    cache(world, 3)
    program(world, "fill(4)")


def test_two_allocators_that_hold_their_locks_and_the_gil_do_not_deadlock(world):
    # A PyDLL keeps the GIL through the call, so neither process can run an evictor.
    setup = f"fill(3); add_evictor(drop)\n{TORCH}\nlocked = ctypes.PyDLL('libcuda.so.1').cuMemAlloc_v2"
    pair = [program(world, setup) for _ in range(2)]
    code = (
        "time.sleep(max(0, at - time.monotonic())); locked(ctypes.byref(ctypes.c_uint64()), ctypes.c_uint64(4 * GiB))"
    )
    for puppet in pair:
        puppet("sys.setswitchinterval(1000)")
    at = pair[0]("time.monotonic()") + 0.2
    results = [future.result() for future in [puppet.begin(code, at=at) for puppet in pair]]
    assert sorted(results) in ([0, OUT_OF_MEMORY], [OUT_OF_MEMORY] * 2)


def test_a_paused_neighbour_finishes_its_queue_and_frees(world):
    world.config(PATIENT + '[gate]\npermits = 1\nmax_wait = "1h"')
    asker, victim = program(world, "s = cu.stream()", CUGATE_PRIORITY="high"), cache(world, 6, CUGATE_PRIORITY="low")
    queued, done = world.word(), world.word()
    victim(f"s = cu.stream(); cu.await_({queued}, s); cu.spin(500, s, times=8)")
    asker(f"cu.await_({done}, s)")
    queued.set()
    assert asker("try_alloc(4 * GiB)") == 0
    done.set()
