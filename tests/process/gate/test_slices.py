"""Time slices: who gets which, and that nobody is left starved by one. The rules are tested on the pure policy."""

import json

import pytest
from gating import PATIENT, hold, keep_busy, knock, member, reach, ready
from harness import until

DRIVERS, LONG = 2048, 10_000
STRANGER = "a program without cugate may be busy"


def has(world, puppet, compute):
    until(lambda: world.slices(puppet.pid).compute == compute, what=f"{puppet.pid} to have a slice of {compute} us")


def pair(world, config=PATIENT, **server_options):
    """A server that makes a request every 50 ms, and a trainer that makes one step as often."""
    world.config(config)
    server, trainer = ready(world, CUGATE_PRIORITY="high", **server_options), ready(world)
    for puppet in (server, trainer):
        puppet.begin("cu.context()\nwhile True: cu.launch('nothing'); time.sleep(0.05)", thread="pulse")
    return server, trainer


def busy_alone(world, puppet):
    """Over a second of kernels, in which cugate has had many looks at the slices."""
    for _ in range(4):
        puppet("cu.spin(10_000, s, times=30); cu.sync()")


def test_a_server_gets_a_long_slice_and_the_trainer_short_ones_until_it_leaves(world):
    server, trainer = pair(world)
    has(world, server, LONG), has(world, trainer, 1)
    until(lambda: world.slices(trainer.pid).copy == 128 and member(world, trainer)["time_slice_us"] == 1)
    assert world.slices(server.pid).copy_changes == 0
    assert server.exit() == 0
    until(lambda: world.slices(trainer.pid)[:2] == (DRIVERS, DRIVERS))
    until(lambda: [record["compute_us"] for record in world.logs("slices", pid=trainer.pid)][-2:] == [1, 0])


@pytest.mark.parametrize(
    ("config", "priority"), [("", "normal"), ("time_slices = false", "high"), ("preempt = false", "high")]
)
def test_slices_are_left_alone(world, config, priority):
    world.config(PATIENT + config)
    first, second = ready(world, CUGATE_PRIORITY=priority), ready(world)
    first("cu.spin(10, s); cu.sync()")
    busy_alone(world, second)
    assert world.slices(first.pid) == world.slices(second.pid) == (DRIVERS, DRIVERS, 0, 0)


def test_switching_them_off_puts_libcudas_back(world):
    server, trainer = pair(world)
    has(world, trainer, 1)
    world.config(PATIENT + "time_slices = false")
    has(world, server, DRIVERS), has(world, trainer, DRIVERS)


def test_a_display_bounds_the_long_slice(world):
    world.env["CUGATE_SIM_DISPLAY"] = "1"
    has(world, pair(world)[0], 4000)


def test_each_gpu_and_each_later_context_has_the_slices_of_its_own_board(world):
    world.env["CUGATE_SIM_GPUS"] = "2"
    _, trainer = pair(world)
    has(world, trainer, 1)
    trainer("cu.context(1); cu.launch('nothing'); cu.context(0, primary=False)")
    has(world, trainer, 1)
    assert world.slices(trainer.pid, gpu=1) == (DRIVERS, DRIVERS, 0, 0)


def test_a_program_without_cugate_is_never_starved_and_starves_nobody(world):
    server, trainer = pair(world)
    has(world, trainer, 1)
    stranger, stop = ready(world, preload=False), world.word()
    has(world, trainer, 250)
    keep_busy(stranger, stop)
    has(world, trainer, DRIVERS), has(world, server, DRIVERS)
    assert world.slices(stranger.pid) == (DRIVERS, DRIVERS, 0, 0)


def next_survey(*puppets):
    """Until one of them has asked NVML for the GPU's processes again."""
    count = "ctypes.CDLL('libnvidia-ml.so.1').nvmlSimCalls(b'nvmlDeviceGetGraphicsRunningProcesses')"
    before = sum(puppet(count) for puppet in puppets)
    until(lambda: sum(puppet(count) for puppet in puppets) > before)


def test_memory_that_a_member_takes_during_a_survey_is_no_strangers(world):
    world.env["CUGATE_SIM_STALL"] = "nvmlDeviceGetMemoryInfo:150"
    server, trainer = pair(world)
    has(world, server, LONG), has(world, trainer, 1)
    for _ in range(5):
        next_survey(server, trainer)
        trainer("cu.alloc(512 << 20)")
    next_survey(server, trainer)
    assert not world.logs("slices", reason=STRANGER)


def test_a_member_that_is_slow_to_end_is_no_busy_stranger(world):
    server, trainer = pair(world)
    has(world, trainer, 1)
    trial = world.start()
    # Before cugate's own exit handler is installed, and so run after it. The process then keeps its context.
    trial("c = ctypes.CDLL(None); c.on_exit(c.pause, None); cu.context(); s = cu.stream()")
    trial("cu.spin(10_000, s, times=50); cu.sync()")
    trial.begin("ctypes.CDLL(None).exit(0)")
    until(lambda: world.logs("detach", pid=trial.pid))
    for _ in range(4):
        next_survey(server, trainer)
    assert not world.logs("slices", reason=STRANGER)


def test_a_stranger_that_nvml_does_not_list_counts_as_busy_from_the_second_survey(world):
    world.env["CUGATE_SIM_FAIL"] = "nvmlDeviceGetComputeRunningProcesses:3"
    # Without NVML the server leaves every survey to the trainer, which so acts on each answer.
    server, trainer = pair(world, CUGATE_SIM_FAIL="nvmlInit:9")
    has(world, trainer, 1)
    ready(world, preload=False)("cu.alloc(1 << 30)")
    has(world, trainer, DRIVERS), has(world, server, DRIVERS)
    until(lambda: world.logs("slices", pid=trainer.pid, reason=STRANGER))
    assert [record["compute_us"] for record in world.logs("slices", pid=trainer.pid)][-3:] == [1, 250, 0]


def test_without_nvml_slices_are_left_alone(world):
    world.env["CUGATE_SIM_FAIL"] = "nvmlInit:9"
    server, trainer = pair(world)
    busy_alone(world, trainer)
    assert world.slices(server.pid).changes == world.slices(trainer.pid).changes == 0


@pytest.mark.parametrize("blow", ["kill", "stop"])
def test_a_trainer_outlives_a_server_that_ends_in_mid_kernel(world, blow):
    server, trainer = pair(world)
    has(world, trainer, 1)
    hold(world, server)
    getattr(server, blow)()
    has(world, trainer, DRIVERS)
    trainer("cu.spin(5000, s); cu.sync()")


def test_a_stopped_trainer_costs_the_server_its_long_slice_and_a_newcomer_nothing(world):
    server, trainer = pair(world)
    has(world, trainer, 1)
    trainer.stop()
    has(world, server, DRIVERS)
    newcomer = ready(world)
    newcomer("cu.spin(5000, s); cu.sync()")
    assert min(slices.compute for slices in world.slice_history(newcomer.pid)) >= 250


def test_a_trainer_that_makes_no_progress_leaves_the_least_slice(world):
    world.config(PATIENT)
    ready(world, CUGATE_PRIORITY="high")
    trainer = ready(world)
    has(world, trainer, 1)
    hold(world, trainer)
    has(world, trainer, 250)


def test_a_slice_that_could_not_be_put_back_is_tried_again(world):
    server, trainer = pair(world)
    has(world, trainer, 1)
    until(lambda: world.slices(trainer.pid).copy == 128)
    trainer("cu.fail('setTimeSlice:86:1:9')")
    server.kill()
    has(world, trainer, DRIVERS)


def test_an_owed_turn_gets_through_a_server_that_waits_for_it(world):
    server, trainer = pair(world, '[gate]\nmax_wait = "700ms"')
    has(world, trainer, 1)
    release = hold(world, server)
    trainer(f"cu.spin(500, s); cu.signal({release}, s); cu.sync()")


def test_queued_work_ends_at_exit_beside_a_busy_server(world):
    world.config(PATIENT)
    server, trainer = ready(world, CUGATE_PRIORITY="high"), world.start()
    # Before cugate's own exit handler is installed, and so run after it.
    trainer("ctypes.CDLL(None).on_exit(cu.library().cuCtxSynchronize, None); cu.context(); s = cu.stream()")
    has(world, trainer, 1)
    go_on = hold(world, trainer)
    trainer("cu.spin(500, s)")
    hold(world, server)
    go_on.set()
    assert trainer.exit(3) == 3


def test_no_launch_waits_for_a_change(world):
    world.env["CUGATE_SIM_STALL"] = "setTimeSlice:600000"
    server, trainer = pair(world)
    busy_alone(world, trainer)
    server("cu.spin(10, s); cu.sync()")
    assert world.slices(trainer.pid).changes == 0
    assert trainer.exit() == 0


def seen(world):
    return json.loads(world.cugate("status", "--json").stdout)["gpus"][0]["time_slices_seen"]


def generating(world):
    """A server that never rests and leaves the GPU idle most of the time, and a trainer with endless work."""
    world.env["CUGATE_SIM_SWITCH"] = "100"  # or the probe would see no gaps
    world.config(PATIENT + '[[profile]]\nname = "serve"\npriority = "high"\nlinger = "1m"')
    server, trainer = ready(world, CUGATE_PROFILE="serve"), ready(world)
    server.begin("while True: cu.spin(20, s, name='spin_token'); time.sleep(0.0001)")
    until(lambda: world.journal(pid=server.pid))
    keep_busy(trainer, world.word())
    return server, trainer


def test_a_trainer_runs_beside_a_host_bound_server_once_slices_are_seen_to_work(world):
    server, trainer = generating(world)
    until(lambda: seen(world))
    has(world, trainer, 350)
    before = len(world.journal(pid=trainer.pid))
    until(lambda: len(world.journal(pid=trainer.pid)) > before + 200)
    reach(world, server, "running")


def test_a_decoder_lets_the_trainers_kernel_finish_once_it_is_known_for_one(world):
    world.env["CUGATE_SIM_SWITCH"] = "100"  # or the probe would see no gaps
    world.config(PATIENT + '[[profile]]\nname = "serve"\npriority = "high"\nlinger = "20ms"')
    trainer = ready(world)
    keep_busy(trainer, world.word())
    decoder = ready(world, CUGATE_PROFILE="serve")
    decoder.begin("""
        while True:
            for _ in range(12): cu.spin(1000, s); cu.sync(s)
            time.sleep(0.3)
    """)
    until(lambda: world.logs("wait", pid=decoder.pid, behind_pid=trainer.pid))
    assert seen(world)


def test_a_card_that_ignores_slices_lifts_no_pause(world):
    world.env["CUGATE_SIM_SLICES"] = "ignored"
    _, trainer = generating(world)
    until(lambda: len(world.logs("slice_probe", seen=False)) >= 2)
    reach(world, trainer, "waiting")
    assert not seen(world)


@pytest.mark.parametrize("slices", ["ignored", "refused", "absent"])
def test_pauses_work_without_slices(world, slices):
    world.env["CUGATE_SIM_SLICES"] = slices
    server, trainer = pair(world)
    busy_alone(world, trainer)
    release = hold(world, server)
    ran = knock(world, trainer)
    release.set()
    until(lambda: ran.value)
    assert slices == "ignored" or member(world, trainer)["time_slice_us"] is None
    assert server.stderr == trainer.stderr == ""
