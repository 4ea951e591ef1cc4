"""memory_reserve: queueing for memory, and keeping it."""

import shutil

from harness import GiB, MiB, until
from memory import NO_ROUNDS, OUT_OF_MEMORY, cache, program, record, status, watch


def queue(world, size):
    puppet = program(world, context=False, CUGATE_MEMORY_RESERVE=size)
    admitted = puppet.begin("cu.context()")
    until(lambda: status(world, puppet).get("state") == "queued" and puppet.stderr)
    return puppet, admitted


def test_jobs_are_admitted_in_order_of_arrival(world):
    holder = program(world, CUGATE_MEMORY_RESERVE="6GiB")
    large, large_admitted = queue(world, "7GiB")
    small, small_admitted = queue(world, "2GiB")  # It would fit now.
    assert large.begin("cu.calls('cuDevicePrimaryCtxRetain')", thread="look").result() == 0
    assert holder.exit() == 0
    large_admitted.result()
    assert status(world, small)["state"] == "queued"
    large.kill()
    small_admitted.result()
    (line,) = small.stderr.splitlines()
    assert "waiting for 2.0 GiB" in line
    assert record(world, "queue", pid=small.pid)["wanted"] == 2 * GiB
    assert holder.stderr == ""


def test_twelve_quarters_started_together_all_finish(world):
    world.env["CUGATE_SIM_CONTEXT"] = str(100 * MiB)
    world.config('[defaults]\noom_wait = "0"')
    jobs = [program(world, context=False, CUGATE_MEMORY_RESERVE="25%") for _ in range(12)]
    for job in jobs:
        job.begin("cu.context(); time.sleep(0.1); fill(2); time.sleep(0.1); raise SystemExit(7)")
    assert [job.wait() for job in jobs] == [7] * 12
    assert world.logs("queue")


def test_a_dead_or_stopped_waiter_holds_nobody_up(world):
    world.config('[gate]\nmax_wait = "500ms"')
    program(world, "fill(4)", preload=False)
    dead, _ = queue(world, "7GiB")
    stopped, _ = queue(world, "6GiB")
    _, admitted = queue(world, "2GiB")
    dead.kill()
    stopped.stop()
    admitted.result()


def test_a_claim_is_kept_from_others_even_on_a_new_board(world):
    world.config(NO_ROUNDS)
    owner, other = program(world, "fill(1)", CUGATE_MEMORY_RESERVE="6GiB"), program(world)
    assert other("cu.mem_info()[0], cu.nvml_memory()[1], try_alloc(3 * GiB)") == (2 * GiB, 2 * GiB, OUT_OF_MEMORY)
    shutil.rmtree(world.board_dir)
    until(lambda: status(world, owner).get("memory_reserve") and status(world, other))
    assert other("try_alloc(3 * GiB), try_alloc(2 * GiB)") == (OUT_OF_MEMORY, 0)
    owner("fill(5)")


def test_an_idle_cache_makes_room_for_the_queue(world):
    neighbour = cache(world, 6)
    program(world, "fill(4)", CUGATE_MEMORY_RESERVE="4GiB")
    assert neighbour("calls[0]['wanted']") == 2 * GiB


def test_a_reserve_larger_than_the_card_is_an_error_at_once(world):
    puppet = program(world, context=False, CUGATE_MEMORY_RESERVE="9GiB")
    assert puppet("cu.result(cu.context), cu.result(cu.context)") == (OUT_OF_MEMORY, OUT_OF_MEMORY)
    (line,) = puppet.stderr.splitlines()
    assert "memory_reserve is 9.0 GiB" in line and "only 8.0 GiB" in line


def test_a_claim_is_kept_from_a_newcomers_context(world):
    world.config(NO_ROUNDS)
    world.env["CUGATE_SIM_CONTEXT"] = str(512 * MiB)
    owner = program(world, CUGATE_MEMORY_RESERVE="7424MiB")
    assert program(world, context=False)("cu.result(cu.context)") == OUT_OF_MEMORY
    assert owner("try_alloc(7424 * MiB)") == 0


def test_the_whole_card_can_be_reserved_although_it_is_never_quite_empty(world):
    program(world, "cu.alloc(4 * MiB)", preload=False)
    assert program(world, CUGATE_MEMORY_RESERVE="100%")("try_alloc(7 * GiB)") == 0


def test_a_stopped_process_keeps_its_claim(world):
    world.config(NO_ROUNDS)
    owner, other = program(world, CUGATE_MEMORY_RESERVE="6GiB"), program(world)
    owner.stop()
    watch(other, 10)
    assert other("try_alloc(3 * GiB)") == OUT_OF_MEMORY


def test_a_dead_process_loses_its_claim_at_once(world):
    world.config(NO_ROUNDS)
    owner, other = program(world, CUGATE_MEMORY_RESERVE="6GiB"), program(world)
    owner.kill()
    assert other("try_alloc(3 * GiB)") == 0
