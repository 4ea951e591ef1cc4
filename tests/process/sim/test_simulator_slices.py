"""The simulated driver: channel groups, their time slices, and the kernel that sees them."""

import itertools
import statistics

import pytest
from harness import Slices, until
from test_simulator import start

US, MS = 1000, 1_000_000
DEVICE, GROUP, SET_SLICE = 0x80, 0xA06C, 0xA06C0103


def watched(world, microseconds=None, **env):
    puppet = world.start(preload=False, **env)
    puppet("import rm; watch = rm.Watch(); ctx = cu.context(); s = cu.stream()")
    if microseconds:
        puppet(f"watch.set({microseconds})")
    return puppet


def keep_busy(world, puppet):
    """Waits until the puppet's kernel has begun, and returns the word that ends it."""
    running, rest = world.word(), world.word()
    puppet(f"cu.await_({rest}, s); cu.signal({running}, cu.stream())")
    until(lambda: running.value)
    return rest


def probes(puppet, microseconds, times=21):
    """The median of each word, since a process that wakes late misses turns."""
    seen = puppet(f"[cu.probe({microseconds}, s) for _ in range({times})]")
    return [statistics.median(column) for column in zip(*seen, strict=True)]


def test_a_context_allocates_its_groups_through_the_import_and_frees_them(world):
    p = watched(world, CUGATE_SIM_GPUS=2, CUDA_VISIBLE_DEVICES=1)
    root, device, *groups, control = p("watch.calls")
    assert device == ("allocate", DEVICE, root[3], device[3], 1, 0)
    assert groups == [("allocate", GROUP, device[3], g[3], e, 0) for g, e in zip(groups, (1, 11, 12), strict=True)]
    assert control == ("control", groups[0][3], SET_SLICE, 2048, 0)
    assert world.slices(p.pid, gpu=1) == Slices(2048, 2048, 0, 0)
    assert p("watch.control(watch.groups[1], rm.GET_SLICE, client=7)[0]") != 0
    assert p(f"watch.control({device[3]}, rm.GET_SLICE)[0]") != 0
    p("watch.calls.clear(); cu.call('cuDevicePrimaryCtxReset_v2', 0)")
    assert p("watch.calls") == [("free", each[3], 0) for each in (*groups, device)]
    assert world.slices(p.pid, gpu=1) == Slices(0, 0, 0, 0)
    p("stale = watch.groups[1]; cu.context()")
    assert p("watch.control(stale, rm.SET_SLICE, 500)[0] != 0, watch.set(500)") == (True, 0)


def test_any_thread_sets_a_slice_and_it_shows_while_the_process_is_stopped(world):
    p = watched(world)
    assert p.begin("watch.set(250), watch.set(4000, rm.COPY), watch.set(500)", thread="other").result() == (0, 0, 0)
    assert p("watch.get(), watch.get(rm.COPY)") == (500, 4000)
    p.stop()
    assert world.slices(p.pid) == Slices(compute=500, copy=4000, changes=2, copy_changes=1)
    assert [compute for compute, _ in itertools.groupby(s.compute for s in world.slice_history(p.pid))] == [
        2048,
        250,
        500,
    ]


def test_setting_a_slice_fails_when_told(world):
    p = watched(world, CUGATE_SIM_FAIL="setTimeSlice:27:2:1")
    assert p("watch.set(100), watch.set(200), watch.get()") == (0, 27, 100)


@pytest.mark.parametrize(
    ("mode", "accepted", "read", "run"),
    [("on", True, 500, 500), ("ignored", True, 500, 2048), ("refused", False, 2048, 2048)],
)
def test_a_probe_sees_the_slice_that_is_in_effect(world, mode, accepted, read, run):
    world.env["CUGATE_SIM_SLICES"] = mode
    p = watched(world)
    assert p("watch.set(500) == 0, watch.get()") == (accepted, read)
    keep_busy(world, start(world))
    gaps, in_gaps, longest_gap, longest_run = probes(p, 8000)
    assert (longest_gap, longest_run) == (2048 * US, run * US)
    assert gaps >= 2
    assert in_gaps == gaps * longest_gap


def test_without_the_ioctls_kernels_still_run(world):
    p = watched(world, CUGATE_SIM_SLICES="absent")
    assert p("cu.spin(10, s); cu.sync(); watch.calls") == []
    assert world.slices(p.pid) is None


def test_a_switch_takes_time_and_events_include_it(world):
    world.env["CUGATE_SIM_SWITCH"] = "100"
    p = watched(world, 1000)
    keep_busy(world, start(world))
    assert probes(p, 8000)[2:] == [2248 * US, 1000 * US]
    p("a = cu.record(s, timing=True); cu.spin(5000, s); b = cu.record(s, timing=True); cu.sync()")
    assert p('cu.get("cuEventElapsedTime", a, b, kind=ctypes.c_float)') > 5 + 2.248


@pytest.mark.parametrize("microseconds", [1, 250, 2048])
def test_a_process_alone_runs_at_full_speed_whatever_its_slice(world, microseconds):
    p = watched(world, microseconds, CUGATE_SIM_SWITCH=100)
    p("for _ in range(11): cu.spin(5000, s); cu.sync()")
    assert statistics.median(k.end - k.start for k in world.journal()) == 5 * MS
    assert p("cu.probe(20_000, s)") == (0, 0, 0, 0)
    (probe,) = world.journal(name="probe")
    assert probe.end - probe.start >= 20 * MS


@pytest.mark.parametrize("fate", ["rests", "kill", "stop"])
def test_a_very_short_slice_gets_nothing_until_the_rival_has_no_work(world, fate):
    p, rival, done = watched(world, 32), start(world), world.word()
    rest = keep_busy(world, rival)
    p(f"cu.signal({done}, s)")
    rival("cu.spin(50_000, t); cu.sync(t)")
    assert not done.value
    rest.set() if fate == "rests" else getattr(rival, fate)()
    until(lambda: done.value)


def test_two_very_short_slices_starve_each_other_until_one_is_raised(world):
    a, b, done = watched(world, 32), watched(world, 32), world.word()
    keep_busy(world, a)
    b(f"cu.signal({done}, s); time.sleep(0.05)")
    assert not done.value
    b("watch.set(250)")
    until(lambda: done.value)


def test_a_slice_of_64_us_gets_almost_nothing(world):
    p = watched(world, 64)
    keep_busy(world, start(world))
    assert probes(p, 6000)[3] == 8 * US


@pytest.mark.parametrize("microseconds", [1, 250])
def test_a_long_slice_waits_only_for_the_rest_of_the_running_one(world, microseconds):
    server, trainer = watched(world, 10_000), watched(world, microseconds)
    trainer("cu.spin(60_000_000, s)")
    server("""
        def request():
            time.sleep(0.003); cu.spin(4000, s); sent = time.monotonic_ns(); cu.sync(s)
            return sent
    """)
    sent = server("[request() for _ in range(31)]")
    kernels = world.journal(pid=server.pid)
    assert {k.end - k.start for k in kernels} == {4 * MS}
    # The best ones, since a process that the CPU keeps waiting is late to ask.
    assert sorted(k.start - at for k, at in zip(kernels, sent, strict=True))[7] <= (microseconds + 100) * US
