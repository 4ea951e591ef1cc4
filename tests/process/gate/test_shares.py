"""Weights, caps, groups, automatic permits, jobs on several GPUs, and the cap on threads.

Exact shares are tested on the pure policy. These show that each setting reaches it.
"""

from gating import ONE_PERMIT, PATIENT, detach, hold, keep_busy, knock, member, reach, ready, runs
from harness import until


def test_the_heavier_process_gets_more(world):
    world.config(ONE_PERMIT + '[[profile]]\nname = "heavy"\nweight = 4')
    heavy, light = ready(world, CUGATE_PROFILE="heavy"), ready(world)
    stop = world.word()
    keep_busy(heavy, stop), keep_busy(light, stop)
    until(lambda: len(runs(world)) >= 30)
    shared = runs(world)[2:]
    kernels = [sum(count for pid, count in shared if pid == puppet.pid) for puppet in (heavy, light)]
    assert kernels[0] > 2 * kernels[1]


def test_max_share_holds_on_an_idle_gpu(world):
    world.config('[defaults]\nmax_share = "25%"')
    puppet = ready(world)
    puppet("cu.spin(1000, s, times=200); cu.sync()")
    kernels = world.journal()
    assert kernels[-1].end - kernels[0].start > 2 * 200_000_000
    assert puppet.exit() == 0
    assert sum(sample["throttled_us"] for sample in world.logs("sample")) > 200_000


def served(world, puppet):
    return len(world.journal(pid=puppet.pid, name="spin"))


def test_a_group_has_one_cap(world):
    world.config('[defaults]\nmax_share = "25%"\ngroup = "sweep"')
    trials = [ready(world) for _ in range(4)]
    for trial in trials:
        trial("for _ in range(50): cu.spin(1000, s); cu.sync()")
    for trial in trials:
        assert trial.exit() == 0
    # Each alone would have a credit of 25 ms, and be held for 75 ms. Together they are held for 525 ms.
    assert sum(sample["throttled_us"] for sample in world.logs("sample")) > 400_000


def test_min_share_holds_under_a_higher_priority_that_fills_the_gpu(world):
    world.config(PATIENT)
    server, trainer = ready(world, CUGATE_PRIORITY="high"), ready(world, CUGATE_MIN_SHARE="25%")
    stop = world.word()
    keep_busy(server, stop), keep_busy(trainer, stop)
    until(lambda: served(world, trainer) > 300)
    assert served(world, server) > served(world, trainer)


def test_without_preemption_a_busy_higher_priority_gets_most(world):
    world.config(PATIENT + "preempt = false")
    high, low = ready(world, CUGATE_PRIORITY="high"), ready(world)
    stop = world.word()
    keep_busy(high, stop), keep_busy(low, stop)
    until(lambda: served(world, high) > 1000 and served(world, high) > 2.5 * served(world, low))


def test_gpu_time_is_the_kernels_own_and_not_the_permits(world):
    world.config('[defaults]\nlinger = "1m"')
    sparse, dense = ready(world), ready(world)
    sparse("for _ in range(100): cu.spin(500, s); cu.sync(); time.sleep(0.003)")
    dense("for _ in range(10): cu.spin(2000, s, times=10); cu.sync()")
    for puppet, true in [(sparse, 50_000), (dense, 200_000)]:
        until(lambda: member(world, puppet)["gpu_us"] > 0.7 * true)  # noqa: B023
        record = detach(world, puppet)
        assert record["gpu_us"] < 1.5 * true
        assert sum(sample["gpu_us"] for sample in world.logs("sample", pid=puppet.pid)) > 0.7 * true


def test_a_group_shares_one_permit(world):
    world.config('[gate]\npermits = 1\nquantum = "10m"\nmax_wait = "1h"')
    first, second, stranger = ready(world, CUGATE_GROUP="job"), ready(world, CUGATE_GROUP="job"), ready(world)
    releases = [hold(world, first), hold(world, second)]
    ran = knock(world, stranger)
    releases[0].set()
    reach(world, first, "idle")
    assert not ran.value
    releases[1].set()
    until(lambda: ran.value)


def test_automatic_permits_make_saturating_jobs_take_turns_and_let_a_light_one_in(world):
    world.config(PATIENT)
    busy, light = [ready(world), ready(world)], ready(world)
    stop = world.word()
    for puppet in busy:
        keep_busy(puppet, stop)
    until(lambda: all(any(pid == puppet.pid and count >= 10 for pid, count in runs(world)[4:]) for puppet in busy))
    light("cu.spin(100, s); cu.sync()")
    assert light.exit() == 0
    assert world.logs("detach", pid=light.pid)[0]["paused_us"] == 0


def test_a_job_whose_kernel_waits_for_something_else_takes_no_turn(world):
    world.config(PATIENT)
    waiting, busy, stop = ready(world), ready(world), world.word()
    waiting(f"cu.wait_value({stop}, s); cu.spin(100, s)")
    keep_busy(busy, stop)
    until(lambda: len(world.journal()) > 800)
    stop.set()
    assert detach(world, busy)["paused_us"] == 0


def test_jobs_on_two_gpus_do_not_block_each_others_collectives(world):
    world.config(ONE_PERMIT)
    world.env["CUGATE_SIM_GPUS"] = "2"
    # One job is a process on both GPUs, the other a group with a process on each.
    both = ready(world, device=1)
    both("cu.context(0); s = cu.stream()")
    ranks = [ready(world, device=device, CUGATE_GROUP="job") for device in (0, 1)]
    first, second = hold(world, both), hold(world, ranks[1])
    crossed = [both.begin(f"cu.context(1); cu.signal({first}, cu.stream())"), ranks[0].begin(f"cu.signal({second}, s)")]
    for launch in crossed:
        launch.result()
    until(lambda: first.value and second.value)


def test_concurrent_threads(world):
    world.config(PATIENT + "[defaults]\nconcurrent_threads = 2")
    engine = ready(world)
    releases, started = [world.word() for _ in range(3)], [world.word() for _ in range(3)]

    def task(i):
        return engine.begin(
            f"t{i} = cu.stream(); cu.signal({started[i]}, t{i}); cu.await_({releases[i]}, t{i})", thread=f"task{i}"
        )

    for i in range(3):
        engine.begin("cu.context()", thread=f"task{i}").result()
    task(0).result(), task(1).result()
    queries = engine("cu.calls('cuEventQuery')")
    third = task(2)
    until(lambda: engine("cu.calls('cuEventQuery')") > queries + 200)
    assert not third.done()
    engine.begin("cu.launch('nothing', stream=cu.stream())", thread="task0").result()  # Who is in stays in.
    releases[1].set()
    third.result()
    until(lambda: started[2].value)
