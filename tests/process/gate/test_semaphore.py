"""Permits: who gets one, and when it goes back."""

import signal

import pytest
from gating import ONE_PERMIT, PATIENT, detach, hold, keep_busy, knock, member, members, reach, ready, runs
from harness import until


def test_a_permit_is_held_until_the_kernels_end(world):
    world.config(ONE_PERMIT)
    first, second = ready(world), ready(world)
    release = hold(world, first)
    ran = knock(world, second)
    release.set()  # The holder makes no further call, as one that does I/O without synchronising.
    until(lambda: ran.value)
    (held,), (late,) = world.journal(name="occupy"), until(lambda: world.journal(pid=second.pid))
    assert held.end <= late.start
    reach(world, first, "idle")


def test_as_many_holders_as_permits(world):
    world.config('[gate]\npermits = 2\nmax_wait = "10m"')
    first, second, third = (ready(world) for _ in range(3))
    release = hold(world, first)
    hold(world, second)
    ran = knock(world, third)
    release.set()
    until(lambda: ran.value)


def test_another_thread_of_the_holder_runs(world):
    world.config('[gate]\npermits = 1\nquantum = "10m"\nmax_wait = "1h"')
    holder, other = ready(world), ready(world)
    hold(world, holder)
    blocked = knock(world, other)
    ran = world.word()
    holder.begin(f"cu.context(); cu.signal({ran}, cu.stream())", thread="second").result()
    until(lambda: ran.value)
    assert not blocked.value


def test_work_of_a_destroyed_stream_or_an_ended_thread_still_holds_the_permit(world):
    world.config(ONE_PERMIT)
    holder, other = ready(world), ready(world)
    release = world.word()
    holder(f"""
        import threading
        def work():
            cu.context(); t = cu.stream(); cu.await_({release}, t); cu.call("cuStreamDestroy_v2", t)
        thread = threading.Thread(target=work); thread.start(); thread.join()
        cu.launch("nothing", stream=cu.stream())
    """)
    ran = knock(world, other)
    release.set()
    until(lambda: ran.value)


def test_linger_keeps_the_permit_between_kernels(world):
    world.config(PATIENT + '[[profile]]\nname = "serve"\npriority = "high"\nlinger = "1m"')
    server, other = ready(world, CUGATE_PROFILE="serve"), ready(world)
    server("cu.spin(10, s); cu.sync()")
    ran = knock(world, other)
    world.config(PATIENT + '[[profile]]\nname = "serve"\npriority = "high"\nlinger = "0"')
    until(lambda: ran.value)


def test_queued_work_takes_turns(world):
    world.config(ONE_PERMIT)
    puppets = [ready(world), ready(world)]
    stop = world.word()
    loops = [keep_busy(puppet, stop) for puppet in puppets]
    until(lambda: len(runs(world)) >= 20)
    shared = runs(world)[2:18]
    stop.set()
    for loop in loops:
        loop.result()
    # The driver's own turns are 2 kernels long.
    assert sorted(count for _, count in shared)[len(shared) // 2] >= 10
    assert all(detach(world, puppet)["pause_points"] > 0 for puppet in puppets)


def test_a_killed_holder_frees_its_permit_and_the_rest_stay_gated(world):
    world.config(ONE_PERMIT)
    holder, second, third = (ready(world) for _ in range(3))
    hold(world, holder)
    running, release = world.word(), world.word()
    queued = second.begin(f"cu.signal({running}, s); cu.await_({release}, s)")
    reach(world, second, "waiting")
    holder.kill()
    queued.result()
    until(lambda: running.value)
    ran = knock(world, third)
    release.set()
    until(lambda: ran.value)


def test_kills_at_random_moments_never_stall_the_rest(world):
    world.config('[gate]\npermits = 1\nquantum = "1ms"\nmax_wait = "10m"')
    survivor = ready(world)
    for _ in range(8):
        victim = ready(world)
        victim.begin("while True: cu.spin(20, s); cu.sync()")
        survivor("for _ in range(20): cu.spin(20, s); cu.sync()")
        victim.kill()
    release = hold(world, survivor)
    ran = knock(world, ready(world))
    release.set()
    until(lambda: ran.value)


def test_a_stopped_holder_pauses_nobody_and_keeps_its_slot(world):
    world.config('[gate]\nmax_wait = "200ms"')
    holder, other = ready(world, CUGATE_PRIORITY="high"), ready(world)
    hold(world, holder)
    slot = member(world, holder)["slot"]
    holder.stop()
    reach(world, holder, "stopped")
    hold(world, other)
    reach(world, other, "running")
    assert member(world, ready(world))["slot"] != slot
    holder.resume()
    reach(world, holder, "running")
    assert member(world, holder)["slot"] == slot


@pytest.mark.parametrize("priority", ["normal", "high"])
def test_kernels_that_wait_for_each_other_finish(world, priority):
    world.config('[gate]\npermits = 1\nmax_wait = "100ms"')
    first, second = ready(world, CUGATE_PRIORITY=priority), ready(world)
    release = hold(world, first)
    second(f"cu.signal({release}, s); cu.sync()")
    first("cu.sync()")


def test_a_signal_during_a_wait_breaks_nothing(world):
    world.config(ONE_PERMIT)
    holder, waiter = ready(world), ready(world)
    waiter("import signal; caught = []; signal.signal(signal.SIGUSR1, lambda *_: caught.append(1)); None")
    release = hold(world, holder)
    ran = knock(world, waiter)
    for _ in range(5):
        waiter.signal(signal.SIGUSR1)
        reach(world, waiter, "waiting")
    assert not ran.value
    release.set()
    assert waiter("cu.sync(); caught")
    assert ran.value


def test_a_process_stalled_in_the_driver_holds_no_newcomer_up(world):
    stalled = world.start(CUGATE_SIM_STALL="cuDevicePrimaryCtxRetain:600000")
    stalled.begin("cu.context()")
    until(lambda: member(world, stalled))
    crowd = [world.start() for _ in range(12)]
    for started in [puppet.begin("cu.context(); cu.spin(10); cu.sync()") for puppet in crowd]:
        started.result()
    assert len({process["slot"] for process in members(world)}) == 13


def test_slots_never_move_and_only_dead_ones_are_reused(world):
    first, second, third = (ready(world) for _ in range(3))
    slots = {process["pid"]: process["slot"] for process in members(world)}
    first.kill()
    fourth, fifth = ready(world), ready(world)
    expected = {second.pid: slots[second.pid], third.pid: slots[third.pid], fourth.pid: slots[first.pid], fifth.pid: 3}
    assert {process["pid"]: process["slot"] for process in members(world)} == expected


def test_gpus_are_known_by_uuid(world):
    world.config(ONE_PERMIT)
    world.env["CUGATE_SIM_GPUS"] = "2"
    holder = ready(world, device=0, CUDA_VISIBLE_DEVICES="1")
    hold(world, holder)
    ready(world, device=0)("cu.spin(10, s); cu.sync()")
    knock(world, ready(world, device=1))
    assert until(lambda: world.logs("join", pid=holder.pid))[0]["gpu"].endswith("0001")


def test_members_follow_a_board_that_was_removed(world):
    world.config(ONE_PERMIT)
    holder = ready(world)
    release = hold(world, holder)
    for file in world.board_dir.iterdir():
        file.unlink()
    reach(world, holder, "running")
    ran = knock(world, ready(world))
    release.set()
    until(lambda: ran.value)
    assert "removed or replaced" in until(lambda: world.logs("warning", pid=holder.pid))[0]["message"]


@pytest.mark.parametrize("end", ["cuDevicePrimaryCtxReset_v2", "cuDevicePrimaryCtxRelease_v2"])
def test_the_gate_is_rebuilt_after_a_context_ends(world, end):
    world.config(PATIENT)
    server, trainer = ready(world, CUGATE_PRIORITY="high"), ready(world)
    trainer(f"cu.spin(200, times=3); cu.call('{end}', 0); cu.context(); s = cu.stream()")
    release = hold(world, server)
    ran = knock(world, trainer)
    release.set()
    until(lambda: ran.value)
    trainer("cu.spin(200, times=3); cu.sync()")
    assert detach(world, trainer)["pause_points"] >= 6
    assert not world.logs("warning")


def test_a_primary_context_retained_while_its_last_user_releases_it_is_gated(world):
    world.config(ONE_PERMIT)
    first, second = ready(world), ready(world)
    first("cu.spin(10); cu.sync(); cu.stall('cuDevicePrimaryCtxGetState:300')")
    asked = first("cu.calls('cuDevicePrimaryCtxGetState')")
    released = first.begin("cu.call('cuDevicePrimaryCtxRelease_v2', 0)", thread="other")
    until(lambda: first("cu.calls('cuDevicePrimaryCtxGetState')") > asked)
    first("cu.context(); cu.spin(10); cu.sync(); s = None")
    released.result()
    release = hold(world, first)
    ran = knock(world, second)
    release.set()
    until(lambda: ran.value)
