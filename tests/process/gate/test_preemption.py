"""Priority, and the pause points that make it act on work that is already queued."""

import pytest
from gating import ONE_PERMIT, PATIENT, detach, hold, knock, reach, ready
from harness import until


def queue_behind(world, puppet, count=30):
    """Queues spin kernels behind one that runs until the returned word is set."""
    release = hold(world, puppet)
    puppet(f"cu.spin(800, s, times={count})")
    return release


def test_a_higher_priority_starts_at_once_and_queued_work_stops(world):
    world.config(PATIENT)
    server, trainer = ready(world, CUGATE_PRIORITY="high"), ready(world)
    go_on = queue_behind(world, trainer)
    release = hold(world, server)
    go_on.set()
    until(lambda: world.journal(pid=trainer.pid, name="occupy"))
    server("cu.spin(20000, cu.stream(), name='spin_server')")
    until(lambda: world.journal(name="spin_server"))
    assert not world.journal(name="spin")
    release.set()
    trainer("cu.sync()")
    assert len(world.journal(name="spin")) == 30

    record = detach(world, trainer)
    assert record["launches"] == 31
    assert record["paused_us"] >= 20000
    assert {wait["behind_pid"] for wait in world.logs("wait", pid=trainer.pid)} == {server.pid}
    assert detach(world, server)["pause_points"] == 0


def test_without_preemption_a_higher_priority_is_only_first_in_line(world):
    world.config('[gate]\npermits = 1\npreempt = false\nmax_wait = "10m"')
    holder, normal, high = ready(world), ready(world), ready(world, CUGATE_PRIORITY="high")
    release = hold(world, holder)
    knock(world, normal), knock(world, high)
    release.set()
    until(lambda: len(world.journal(name="signal")) == 2)
    assert [kernel.pid for kernel in world.journal()] == [holder.pid, high.pid, normal.pid]


def test_a_starved_process_gets_a_turn_after_max_wait(world):
    world.config('[gate]\nmax_wait = "100ms"')
    server, trainer = ready(world, CUGATE_PRIORITY="high"), ready(world)
    hold(world, server)
    trainer("cu.spin(100, s); cu.sync()")
    assert detach(world, trainer)["paused_us"] >= 100_000


def test_a_process_alone_gets_no_pause_points(world):
    puppet = ready(world)
    waits = puppet(
        "cu.spin(800, s, times=50); cu.sync(); cu.calls('cuStreamWaitValue32') + cu.calls('cuStreamBatchMemOp')"
    )
    assert waits == 0
    assert puppet("cu.calls('cuStreamQuery')") == 0


def test_pause_points_are_spaced_by_learned_time(world):
    ready(world, CUGATE_PRIORITY="high")
    trainer = ready(world)
    trainer("""
        def points(name, microseconds):
            before = cu.calls("cuStreamWaitValue32")
            cu.spin(microseconds, s, name=name, times=100); cu.sync()
            return cu.calls("cuStreamWaitValue32") - before
    """)
    until(lambda: 0 < trainer("points('spin_short', 5)") <= 25)
    for _ in range(3):
        assert trainer("points('spin_long', 800)") >= 99


def test_a_pair_of_overlapping_kernels_is_never_split(world):
    ready(world, CUGATE_PRIORITY="high")
    trainer = ready(world)
    for _ in range(5):
        trainer("cu.spin(5000, s); before = cu.calls('cuStreamWaitValue32_v2')")
        trainer("cu.spin(10, s, attributes={cu.PROGRAMMATIC: 1}); cu.sync()")
        assert trainer("cu.calls('cuStreamWaitValue32_v2')") == trainer("before") > 0


def test_a_chain_of_overlapping_kernels_is_split_less_often_than_others(world):
    ready(world, CUGATE_PRIORITY="high")
    trainer = ready(world)
    trainer("""
        def points(name, overlaps):
            before = cu.calls("cuStreamWaitValue32")
            cu.spin(100, s, name=name, attributes={cu.PROGRAMMATIC: overlaps}, times=200); cu.sync()
            return cu.calls("cuStreamWaitValue32") - before
    """)
    until(lambda: 0 < trainer("points('spin_chain', 1)") < 0.6 * trainer("points('spin_apart', 0)"))


@pytest.mark.parametrize("refused", ["cuMemHostRegister:801", "cuStreamWaitValue32:801"])
def test_without_pause_points_the_host_bounds_the_work_in_flight(world, refused):
    world.config(PATIENT + 'quantum = "10m"')
    server, trainer = ready(world, CUGATE_PRIORITY="high"), ready(world)
    server.begin("cu.context()\nwhile True: cu.launch('nothing'); time.sleep(0.1)", thread="pulse")
    until(lambda: world.journal(name="nothing"))
    trainer(f"cu.fail('{refused}'); cu.spin(800, s); cu.sync()")
    go_on = hold(world, trainer)
    launched = trainer.begin("cu.spin(800, s, times=50)")
    until(lambda: trainer.begin("cu.calls('cuLaunchKernel')", thread="look").result() >= 3)
    release = hold(world, server)
    go_on.set()
    server("cu.spin(20000, cu.stream(), name='spin_server')")
    until(lambda: world.journal(name="spin_server"))
    assert len(world.journal(name="spin")) <= 4
    release.set()
    launched.result()
    assert trainer("cu.sync(); cu.calls('cuLaunchKernel')") == 52
    (warning,) = until(lambda: world.logs("warning"))
    assert "from the host" in warning["message"]


def test_launches_stay_asynchronous_beside_an_idle_neighbour(world):
    world.config(ONE_PERMIT)
    ready(world)
    puppet, go = ready(world), world.word()
    puppet(f"""
        with cu.capture(s) as captured:
            cu.spin(300, s)
        whole = cu.instantiate(captured.graph)
        cu.wait_value({go}, s)
        for _ in range(20):
            cu.launch_graph(whole, s)
    """)
    go.set()
    puppet("cu.sync()")
    assert len(world.journal(name="spin")) == 20


@pytest.mark.parametrize("how", ["paused", "asleep", "holding"])
def test_exit_is_prompt_and_keeps_its_status(world, how):
    world.config(PATIENT)
    server, trainer = ready(world, CUGATE_PRIORITY="high"), ready(world)
    go_on = queue_behind(world, trainer)
    if how != "holding":
        hold(world, server)
        go_on.set()
    if how == "asleep":
        trainer.begin("cu.context(); cu.spin(10, s)", thread="late")
        reach(world, trainer, "waiting")
    assert trainer.exit(7) == 7
    assert world.logs("detach", pid=trainer.pid)


def test_a_long_chain_of_overlapping_kernels_pauses(world):
    world.config(PATIENT)
    server, trainer = ready(world, CUGATE_PRIORITY="high"), ready(world)
    go_on = hold(world, trainer)
    trainer("cu.spin(800, s, attributes={cu.PROGRAMMATIC: 1}, times=50)")
    release = hold(world, server)
    go_on.set()
    server("cu.spin(20000, cu.stream(), name='spin_server')")
    until(lambda: world.journal(name="spin_server"))
    assert len(world.journal(name="spin")) <= 2
    release.set()
    trainer("cu.sync()")


def test_where_points_are_refused_a_kernel_that_waits_for_its_host_still_gets_fed(world):
    world.config(PATIENT)
    server, trainer = ready(world, CUGATE_PRIORITY="high"), ready(world, CUGATE_SIM_FAIL="cuStreamWaitValue32:801")
    server.begin("cu.context()\nwhile True: cu.launch('nothing'); time.sleep(0.1)", thread="pulse")
    fed = hold(world, trainer)
    trainer("cu.spin(800, s, times=50)")
    fed.set()
