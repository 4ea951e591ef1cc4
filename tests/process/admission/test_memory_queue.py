"""Failed allocations, reserves and restores share one queue."""

import signal

import pytest
import spilling
from harness import GiB, until
from memory import NO_ROUNDS, OUT_OF_MEMORY, program, status, watch

PATIENT = NO_ROUNDS + '[defaults]\noom_wait = "1h"\n'
# A background job starts with SIGINT ignored, and Python then installs no handler.
SIGNALS = """
import signal
caught = []
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGUSR1, lambda *_: caught.append(1))
"""


@pytest.fixture(autouse=True)
def _patient(world):
    world.config(PATIENT)


def queue(world, size, code="", **options):
    puppet = program(world, code, context=False, CUGATE_MEMORY_RESERVE=size, **options)
    admitted = puppet.begin("cu.context()")
    until(lambda: status(world, puppet).get("state") == "queued" and puppet.stderr)
    return puppet, admitted


def test_a_low_reserve_does_not_take_what_is_evicted_for_a_high_allocation(world):
    slow = "import threading; go = threading.Event(); cache = [blocks.pop() for _ in range(4)]\n"
    slow += "def empty(wanted):\n while cache: cu.free(cache.pop()); len(cache) == 1 and go.wait()"
    holder = program(world, f"fill(7)\n{slow}\nadd_evictor(empty)")
    low, _ = queue(world, "3GiB", CUGATE_PRIORITY="low")
    allocated = program(world, CUGATE_PRIORITY="high").begin("try_alloc(5 * GiB)")
    until(lambda: holder("len(cache)") == 1)
    watch(holder)
    holder("go.set()")
    assert allocated.result() == 0
    assert status(world, low)["state"] == "queued"


@pytest.mark.parametrize("priority", ["low", "high"])
def test_later_jobs_do_not_starve_a_reserve(world, priority):
    holder = program(world, "fill(6)", CUGATE_MEMORY_RESERVE="6GiB")
    _, admitted = queue(world, "7GiB", CUGATE_PRIORITY="high")
    later = program(world, CUGATE_PRIORITY=priority)
    assert later("{try_alloc(256 * MiB) for _ in range(6)}, cu.mem_info()[0]") == ({OUT_OF_MEMORY}, 0)
    (line,) = later.stderr.splitlines()
    assert "shows as queued" in line
    assert holder.exit() == 0
    admitted.result()
    assert later("try_alloc(256 * MiB)") == 0


def test_a_waiting_reserve_lets_running_earlier_and_higher_jobs_allocate(world):
    running, earlier = program(world, "fill(5)", CUGATE_PRIORITY="low"), program(world)
    _, admitted = queue(world, "7GiB")
    higher = program(world, CUGATE_PRIORITY="high")
    assert [job("try_alloc(GiB)") for job in (running, earlier, higher)] == [0, 0, 0]
    assert not admitted.done()


def test_a_high_reserve_passes_a_low_sweep(world):
    first, _ = (program(world, CUGATE_MEMORY_RESERVE="4GiB", CUGATE_PRIORITY="low") for _ in range(2))
    sweep = [queue(world, "4GiB", CUGATE_PRIORITY="low")[0] for _ in range(2)]
    _, admitted = queue(world, "1GiB", CUGATE_PRIORITY="high")
    assert first.exit() == 0
    admitted.result()
    assert [status(world, job)["state"] for job in sweep] == ["queued"] * 2


def test_a_reserve_asks_again_at_once_while_that_frees_memory(world):
    # With a back-off after each, four rounds would take 70 s.
    holder = program(world, "fill(7); add_evictor(lambda wanted: drop(GiB))")
    program(world, CUGATE_MEMORY_RESERVE="5GiB")
    assert holder("[call['wanted'] // GiB for call in calls]") == [4, 3, 2, 1]


def test_a_reserve_backs_off_from_a_neighbour_that_frees_nothing(world):
    holder = program(world, "fill(7); add_evictor(lambda wanted: None)")
    queue(world, "5GiB")
    until(lambda: holder("calls"))
    watch(holder)
    assert holder("len(calls)") == 1


def circle(world, gpus, code=""):
    """Jobs that each have 60% of one GPU, and are about to open the next."""
    world.env |= {"CUGATE_SIM_GPUS": str(gpus), "CUGATE_MEMORY_RESERVE": "60%"}
    return [program(world, code, CUDA_VISIBLE_DEVICES=f"{i},{(i + 1) % gpus}") for i in range(gpus)]


@pytest.mark.parametrize("gpus", [2, 3])
def test_jobs_that_open_their_gpus_in_a_circle_all_get_their_reserves(world, gpus):
    jobs = circle(world, gpus)
    for job in jobs:
        job.begin("cu.context(1); cu.alloc(4900 * MiB); cu.context(0); cu.alloc(4900 * MiB); raise SystemExit(7)")
    assert [job.wait() for job in jobs] == [7] * gpus
    assert world.logs("warning") == []


def test_in_a_circle_of_filled_reserves_one_job_goes_on_with_less_and_is_told(world):
    jobs = circle(world, 2, "fill(4)")
    for job in jobs:
        job.begin("cu.context(1); fill(4); raise SystemExit(7)")
    assert [job.wait() for job in jobs] == [7, 7]
    assert sum("goes on with a memory_reserve of 4.0 GiB" in job.stderr for job in jobs) == 1


def test_a_reserve_above_the_limit_is_an_error_at_once(world):
    world.env["CUGATE_SIM_MEMORY"] = str(GiB)
    puppet = program(world, context=False, CUGATE_MEMORY_RESERVE="800MiB", CUGATE_MEMORY_LIMIT="10%")
    assert puppet("cu.result(cu.context), cu.result(cu.context)") == (OUT_OF_MEMORY, OUT_OF_MEMORY)
    (line,) = puppet.stderr.splitlines()
    assert "memory_reserve is 800 MiB" in line and "memory_limit is only 102 MiB" in line


def waits_for_a_reserve(world):
    holder = program(world, CUGATE_MEMORY_RESERVE="6GiB")
    waiter = program(world, SIGNALS, context=False, CUGATE_MEMORY_RESERVE="6GiB")
    return waiter, "cu.context()", lambda: waiter.stderr, holder, holder.exit


def waits_for_an_allocation(world):
    holder = program(world, "import threading; go = threading.Event(); fill(6)")
    holder("add_evictor(lambda wanted: (go.wait(), drop(wanted)))")
    return program(world, SIGNALS), "cu.alloc(4 * GiB)", lambda: holder("calls"), holder, lambda: holder("go.set()")


def waits_for_a_restore(world):
    spilling.configure(world, 'oom_wait = "1h"')
    waiter = spilling.program(world, SIGNALS + "plain(40 * MiB)")
    holder = spilling.program(world, "plain(40 * MiB); cu.stall('cuMemUnmap:3600000:3'); n = cu.calls('cuMemUnmap')")
    return (
        waiter,
        "assert intact()",
        lambda: holder("cu.calls('cuMemUnmap') >= n + 3"),
        holder,
        lambda: holder("cu.stall()"),
    )


WAITS = pytest.mark.parametrize("scene", [waits_for_a_reserve, waits_for_an_allocation, waits_for_a_restore])


@WAITS
def test_ctrl_c_ends_a_wait(world, scene):
    waiter, call, is_waiting, _, release = scene(world)
    outcome = waiter.begin(f"how = 'returned'\ntry:\n {call}\nexcept KeyboardInterrupt:\n how = 'interrupted'\nhow")
    until(is_waiting)
    waiter.signal(signal.SIGINT)
    assert outcome.result() == "interrupted"
    assert "Ctrl-C has ended the wait" in waiter.stderr
    assert status(world, waiter)["memory_reserve"] == 0
    # A notebook runs the cell again.
    release()
    waiter(call)


@WAITS
def test_another_signal_does_not(world, scene):
    waiter, call, is_waiting, holder, release = scene(world)
    outcome = waiter.begin(f"{call}\ncaught")
    until(is_waiting)
    waiter.signal(signal.SIGUSR1)
    watch(holder, 4)
    assert not outcome.done()
    release()
    assert outcome.result() == [1]
