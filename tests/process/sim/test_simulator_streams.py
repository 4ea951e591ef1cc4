"""The simulated driver: kernels, streams, and turns on a shared GPU."""

import itertools

import pytest
from harness import PuppetDied, until
from test_simulator import names, start

MS = 1_000_000


def test_a_launch_returns_before_its_kernel_ends(world):
    p, go, done = start(world), world.word(), world.word()
    p(f"cu.await_({go}, s); cu.signal({done}, s); e = cu.record(s)")
    assert p("cu.cuStreamQuery(s), cu.cuEventQuery(e), cu.cuStreamQuery(t)") == (600, 600, 0)
    assert done.value == 0
    go.set()
    assert p("cu.cuEventSynchronize(e), cu.cuStreamQuery(s)") == (0, 0)
    assert done.value == 1


def test_every_launch_call_runs_its_kernel_on_its_flavour_of_default_stream(world):
    p = start(world)
    calls = [c + f for c in ("cuLaunchKernel", "cuLaunchKernelEx", "cuLaunchCooperativeKernel") for f in ("", "_ptsz")]
    p("for call in calls: cu.launch(call, via=call)", calls=calls)
    p("""
        f = cu.function("old")
        assert cu.cuLaunch(f) == cu.cuLaunchGrid(f, 1, 1) == cu.cuLaunchGridAsync(f, 1, 1, 0) == 0
        cu.call("cuLaunchCooperativeKernelMultiDevice", cu.pack("P7IPP", f, 1, 1, 1, 1, 1, 1, 0, s, 0), 1, 0)
        cu.sync()
    """)
    assert [world.journal(name=call)[0].stream for call in calls] == [0, 2] * 3
    assert len(world.journal(name="old")) == 4


def test_a_library_kernel_launches_but_is_no_function(world):
    p = start(world)
    p('k = cu.get("cuLibraryGetKernel", cu.get("cuLibraryLoadData", "x", 0, 0, 0, 0, 0, 0), "mine")')
    assert p('cu.get("cuKernelGetName", k, kind=ctypes.c_char_p)') == b"mine"
    assert p('cu.result(cu.get, "cuFuncGetName", k)') == 400
    p("cu.launch(k); cu.sync()")
    assert names(world) == ["mine"]


def test_spins_take_exactly_their_time_and_events_measure_it(world):
    p = start(world)
    p("a = cu.record(s, timing=True); cu.spin(20, s, times=200); b = cu.record(s, timing=True); cu.sync()")
    kernels = world.journal()
    assert len(kernels) == 200
    assert min(k.end - k.start for k in kernels) == 20_000
    assert all(a.end <= b.start for a, b in itertools.pairwise(kernels))
    assert p('cu.get("cuEventElapsedTime", a, b, kind=ctypes.c_float)') >= 4


def test_priorities_order_the_kernels_of_a_process(world):
    p, go = start(world), world.word()
    p(f"""
        high = cu.stream(priority=-99)
        cu.await_({go}, gate := cu.stream()); opened = cu.record(gate)
        for each in (s, t, high): cu.call("cuStreamWaitEvent", each, opened, 0)
        cu.spin(100, s, "spin_low")
        cu.spin(100, t, "spin_attribute", attributes={{cu.PRIORITY: -2}})
        cu.spin(100, high, "spin_high")
    """)
    go.set()
    p("cu.sync()")
    assert names(world) == ["await", "spin_high", "spin_attribute", "spin_low"]
    assert [k.priority for k in world.journal()] == [0, -5, -2, 0]


def test_the_legacy_stream_joins_blocking_streams_alone(world):
    p, go = start(world), world.word()
    p(f'cu.await_({go}, cu.stream(flags=0)); cu.launch("legacy"); cu.launch("per_thread", stream=cu.PER_THREAD)')
    p('cu.launch("free", stream=s); cu.sync(s)')
    assert names(world) == ["free"]
    go.set()
    p("cu.sync()")
    assert names(world) == ["free", "await", "legacy", "per_thread"]


def test_host_functions_run_in_order_and_may_not_call_the_driver(world):
    p = start(world)
    p("""
        seen = []
        f = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda data: seen.append((data, cu.cuCtxSynchronize())))
        for data in (1, 2): cu.call("cuLaunchHostFunc", s, f, data)
        cu.sync(s)
    """)
    assert p("seen") == [(1, 800), (2, 800)]


def test_long_kernels_of_two_processes_are_time_sliced(world):
    a, b, go = start(world), start(world), world.word()
    a(f"cu.await_({go}, s)")
    b("cu.spin(10_000, s); cu.sync()")
    (kernel,) = world.journal()
    assert kernel.end - kernel.start > 10 * MS
    go.set()
    a("cu.sync()")


def test_short_kernels_of_two_processes_take_turns_and_never_overlap(world):
    puppets, go = [start(world), start(world)], world.word()
    for p in puppets:
        p(f"cu.wait_value({go}, s); cu.spin(100, s, times=1000)")
    go.set()
    for p in puppets:
        p("cu.sync()")
    whole = [k for k in world.journal() if k.end - k.start == 100_000]
    assert all(a.end <= b.start for a, b in itertools.pairwise(whole))
    turns = [len(list(turn)) for _, turn in itertools.groupby(whole, key=lambda k: k.pid)]
    assert len(turns) > 4
    assert sorted(turns)[len(turns) // 2] in (19, 20)


@pytest.mark.parametrize("fate", ["kill", "stop"])
def test_a_dead_or_stopped_process_does_not_keep_the_gpu(world, fate):
    a, b, never, running = start(world), start(world), world.word(), world.word()
    a(f"cu.signal({running}, s); cu.await_({never}, s)")
    until(lambda: running.value)
    getattr(a, fate)()
    b("cu.spin(5000, s); cu.sync()")
    assert len(world.journal(pid=b.pid)) == 1


def test_a_stream_that_waits_for_a_value_gives_up_the_gpu(world):
    a, b, word = start(world), start(world), world.word()
    a(f'cu.wait_value({word}, s, 7); cu.launch("nothing", stream=s)')
    b("cu.spin(1000, s); cu.sync()")
    assert [k.end - k.start for k in world.journal()] == [MS]
    b(f'cu.call("cuStreamWriteValue32_v2", s, cu.word({word}), 7, 0)')
    a("cu.sync()")
    assert names(world) == ["spin", "nothing"]


def test_what_blocks_behind_a_paused_stream(world):
    p, word = start(world), world.word()
    p(f"""
        block, unloaded = cu.alloc(1), cu.get("cuModuleGetFunction", cu.get("cuModuleLoadData", "x"), "new")
        cu.wait_value({word}, s); e = cu.record(s); cu.launch("nothing", stream=s, times=1020)
        assert cu.cuStreamQuery(s) == 600
        queries = 0
    """)
    blocked = [p.begin('cu.cuCtxSetCurrent(ctx); cu.launch("nothing", stream=s)', thread="launch")]
    until(lambda: p('cu.calls("cuLaunchKernel")') == 1021)
    # A query blocks only once that launch has found the queue full.
    p.begin("while cu.cuStreamQuery(s) == 600: queries += 1; time.sleep(0.001)", thread="query")
    until(lambda: p("before = queries; time.sleep(0.02); before == queries == cu.calls('cuStreamQuery') - 2"))
    for code in ("cu.alloc(1)", "cu.free(block)", "cu.launch(unloaded, stream=t)"):
        blocked.append(p.begin(f"cu.cuCtxSetCurrent(ctx); {code}", thread=code))
    until(lambda: p('[cu.calls(c) for c in ("cuMemAlloc", "cuMemFree", "cuLaunchKernel")]') == [2, 1, 1022])
    assert p('cu.launch("nothing", stream=t); cu.sync(t); cu.mem_info(); cu.cuEventQuery(e)') == 600
    assert not any(future.done() for future in blocked)
    word.set()
    for future in blocked:
        future.result()


def test_a_puppet_reports_its_exit_and_its_death(world):
    a, b, never = start(world), start(world), world.word()
    a(f'print("out"); print("err", file=sys.stderr); cu.await_({never}, s)')
    assert (a.exit(3), a.stdout, a.stderr) == (3, "out\n", "err\n")
    waiting = b.begin(f"cu.await_({never}, s); cu.sync()")
    assert b.kill() == -9
    with pytest.raises(PuppetDied):
        waiting.result()


def test_threads_of_many_processes_lose_no_work_while_one_is_stopped_and_resumed(world):
    puppets = [start(world) for _ in range(4)]
    for p in puppets:
        p("""
            def work():
                cu.cuCtxSetCurrent(ctx); own, total = cu.stream(), cu.alloc(4)
                for _ in range(50):
                    scratch = cu.get("cuMemAllocAsync", MiB, own); cu.call("cuMemsetD8Async", scratch, 1, MiB, own)
                    cu.spin(50, own); cu.add(total, 1, 1, own); cu.call("cuMemFreeAsync", scratch, own)
                    cu.call("cuEventSynchronize", cu.record(own))
                return cu.read_words(total, 1)
        """)
    totals = [p.begin("work()", thread=name) for p in puppets for name in "abc"]
    for p in puppets:
        p.stop()
        p.resume()
    assert [total.result() for total in totals] == [[50]] * 12
    whole = [k for k in world.journal(name="spin") if k.end - k.start == 50_000]
    assert len(whole) > 300
    assert all(a.end <= b.start for a, b in itertools.pairwise(whole))
