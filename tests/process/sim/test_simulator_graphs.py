"""The simulated driver: capture and its rules, and graphs."""

import pytest
from harness import MiB, until
from test_simulator import names, start

KERNEL, ALLOCATE, FREE, BATCH = 0, 10, 11, 12


@pytest.fixture
def p(world):
    puppet = start(world)
    puppet("""
        def chain(*kernels):
            with cu.capture(s) as captured:
                for name in kernels: cu.launch(name, stream=s)
            return captured.graph

        def run(executable):
            cu.launch_graph(executable, s); cu.sync(s)

        def kernel_parameters(name):
            return cu.pack("P7I4P", cu.function(name), 1, 1, 1, 1, 1, 1, 0, 0, 0, 0, 0)

        def update(executable, graph):
            info = cu.handles(0, 0, 0)
            return cu.cuGraphExecUpdate_v2(executable, graph, info), info[0] & 0xFF
    """)
    return puppet


def test_captured_work_runs_at_each_launch_and_not_before(world, p):
    p("""
        block = cu.alloc(4)
        with cu.capture(s) as captured: cu.add(block, 1, 5, s)
        executable = cu.instantiate(captured.graph); cu.call("cuGraphDestroy", captured.graph); cu.sync()
    """)
    assert names(world) == []
    assert p("run(executable); run(executable); cu.read_words(block, 1)") == [10]


@pytest.mark.parametrize(
    ("capture_mode", "thread", "thread_mode", "allowed"),
    [
        ("GLOBAL", None, "GLOBAL", False),
        ("GLOBAL", None, "RELAXED", True),
        ("GLOBAL", "other", "GLOBAL", False),
        ("GLOBAL", "other", "THREAD_LOCAL", True),
        ("THREAD_LOCAL", None, "THREAD_LOCAL", False),
        ("THREAD_LOCAL", "other", "GLOBAL", True),
        ("RELAXED", None, "GLOBAL", True),
    ],
)
def test_the_modes_decide_whether_an_unsafe_call_breaks_a_capture(p, capture_mode, thread, thread_mode, allowed):
    p(f'e = cu.event(); cu.call("cuStreamBeginCapture_v2", s, cu.{capture_mode})')
    query = p.begin(f"cu.cuThreadExchangeStreamCaptureMode(cu.handles(cu.{thread_mode})); cu.cuEventQuery(e)", thread)
    assert (query.result(), p("cu.cuStreamEndCapture(s, cu.handles(0))")) == ((0, 0) if allowed else (900, 901))


@pytest.mark.parametrize(
    ("call", "refusal", "end"),
    [
        ("cu.cuStreamQuery(b)", 900, 901),
        ("cu.cuCtxSynchronize()", 900, 901),
        ("cu.cuEventQuery(cu.record(b))", 907, 901),
        ('cu.result(cu.launch, "nothing")', 906, 901),
        ("cu.cuStreamIsCapturing(0, cu.handles(0))", 906, 0),
        ("cu.cuStreamWaitEvent(b, cu.record(t), 0)", 905, 901),
        ('cu.cuStreamWaitEvent(t, cu.record(b), 0) or cu.result(cu.launch, "nothing", stream=t)', 0, 904),
        ("cu.cuStreamBeginCapture_v2(b, 0)", 401, 0),
    ],
)
def test_even_a_relaxed_capture_has_rules(p, call, refusal, end):
    p('b = cu.stream(flags=0); cu.call("cuStreamBeginCapture_v2", b, cu.RELAXED)')
    assert p(f"{call}, cu.cuStreamEndCapture(b, cu.handles(0))") == (refusal, end)


def test_forked_branches_run_side_by_side_and_launches_of_one_graph_do_not(world, p):
    go, reached = world.word(), world.word()
    p(f"""
        with cu.capture(s) as captured:
            cu.launch("first", stream=s); cu.call("cuStreamWaitEvent", t, cu.record(s), 0)
            cu.wait_value({go}, s); cu.signal({reached}, t)
            cu.call("cuStreamWaitEvent", s, cu.record(t), 0); cu.launch("last", stream=s)
        executable = cu.instantiate(captured.graph); cu.launch_graph(executable, s); cu.launch_graph(executable, t)
    """)
    assert p("[cu.node_type(node) for node in cu.nodes(captured.graph)]") == [KERNEL, BATCH, KERNEL, KERNEL]
    until(lambda: "signal" in names(world))
    assert names(world) == ["first", "signal"]
    go.set()
    p("cu.sync()")
    assert names(world) == ["first", "signal", "last"] * 2


def test_a_programmatic_launch_is_an_edge_that_old_calls_cannot_show(p):
    p("""
        with cu.capture(s) as captured:
            for programmatic in (0, 1, 0): cu.launch("nothing", stream=s, attributes={cu.PROGRAMMATIC: programmatic})
        graph = captured.graph; a, b, c = cu.nodes(graph); one = cu.handles
    """)
    assert p("cu.edges(graph) == [(a, b, True), (b, c, False)]")
    assert p("cu.cuGraphGetEdges(graph, one(0, 0), one(0, 0), one(2))") == 402
    assert p("[cu.cuGraphRemoveDependencies(graph, one(x), one(y), 1) for x, y in ((a, b), (b, c))]") == [1, 0]


def test_a_clone_is_edited_without_its_original(world, p):
    go = world.word()
    p(f"""
        graph = chain("one", "two", "three"); clone = cu.get("cuGraphClone", graph)
        one, two, three = (cu.get("cuGraphNodeFindInClone", node, clone) for node in cu.nodes(graph))
        wait = cu.pack("iPQI20x", 1, cu.word({go}), 1, 0)
        batch = cu.pack("PIPI4x", ctx, 1, ctypes.addressof(wait), 0)
        pause = cu.get("cuGraphAddBatchMemOpNode", clone, cu.handles(one), 1, batch)
        cu.call("cuGraphAddDependencies", clone, cu.handles(pause), cu.handles(three), 1)
        cu.call("cuGraphDestroyNode", two)
        cu.call("cuGraphKernelNodeSetParams_v2", three, kernel_parameters("changed"))
        run(cu.instantiate(graph)); cu.launch_graph(cu.instantiate(clone), s)
    """)
    until(lambda: len(names(world)) >= 4)
    assert names(world) == ["one", "two", "three", "one"]
    go.set()
    p("cu.sync()")
    assert names(world)[4:] == ["changed"]
    p('cu.call("cuGraphAddDependencies", clone, cu.handles(three), cu.handles(one), 1)')
    assert p("cu.result(cu.instantiate, clone), cu.result(cu.node_type, two)") == (1, 1)


def test_an_update_needs_the_same_shape_and_changes_nothing_otherwise(world, p):
    p("""
        executable, other_type = cu.instantiate(graph := chain("a", "b")), chain("x")
        cu.get("cuGraphAddEmptyNode", other_type, cu.handles(*cu.nodes(other_type)), 1)
    """)
    assert p('update(executable, chain("x")), update(executable, other_type)') == ((910, 2), (910, 3))
    assert p('run(executable); update(executable, chain("c", "d"))') == (0, 0)
    p("""
        run(executable); first, second = cu.nodes(graph)
        cu.call("cuGraphExecKernelNodeSetParams_v2", executable, second, kernel_parameters("e"))
        cu.call("cuGraphNodeSetEnabled", executable, first, 0); run(executable)
    """)
    assert names(world) == ["a", "b", "c", "d", "e"]
    assert p('cu.cuGraphNodeSetEnabled(executable, cu.nodes(chain("x"))[0], 0)') == 1


def test_each_kind_of_node_runs_and_returns_its_parameters(world, p):
    p("""
        graph, block, e, seen = cu.get("cuGraphCreate", 0), cu.alloc(8), cu.event(timing=True), []
        host = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(seen.append)
        given = {
            "Memset": cu.pack("2Q2I2Q", block, 0, 9, 4, 1, 1),
            "Memcpy": cu.pack("4Qi6Q4Qi9Q", 0, 0, 0, 0, 2, 0, block, *[0] * 8, 2, 0, block + 4, 0, 0, 0, 0, 4, 1, 1),
            "Host": cu.pack("2P", ctypes.cast(host, ctypes.c_void_p).value, 3),
            "ChildGraph": chain("nested"), "EventRecord": e, "EventWait": e,
        }
        added = {}
        for kind, value in given.items():
            after = list(added.values())[-1:]
            added[kind] = cu.get(f"cuGraphAdd{kind}Node", graph, cu.handles(*after), len(after), value, ctx)
        run(executable := cu.instantiate(graph))
        cu.call("cuGraphExecChildGraphNodeSetParams", executable, added["ChildGraph"], chain("swapped")); run(executable)
    """)
    assert p("cu.read_words(block, 2), seen, cu.cuEventElapsedTime(cu.handles(0), e, e)") == ([9, 9], [3, 3], 0)
    assert names(world) == ["nested", "swapped"]
    for kind in ("Memset", "Memcpy", "Host"):
        p(f'back = ctypes.create_string_buffer(len(given["{kind}"]))')
        assert p(f'cu.cuGraph{kind}NodeGetParams(added["{kind}"], back), back.raw == given["{kind}"].raw') == (0, True)
    assert p('cu.get("cuGraphEventWaitNodeGetEvent", added["EventWait"], at=1) == e')


@pytest.mark.parametrize(("flags", "priority"), [(0, 0), (8, -3)])
def test_node_priorities_count_only_when_asked_for(world, p, flags, priority):
    p('graph = chain("k"); cu.call("cuGraphKernelNodeSetAttribute", cu.nodes(graph)[0], 8, cu.pack("i60x", -3))')
    p(f"run(cu.instantiate(graph, {flags}))")
    assert world.journal()[0].priority == priority


def test_graph_memory_is_reserved_at_launch_and_kept_until_trimmed(p):
    p("""
        with cu.capture(s) as captured:
            for _ in range(2):
                cu.add(block := cu.get("cuMemAllocAsync", 8 * MiB, s), 1, 1, s); cu.call("cuMemFreeAsync", block, s)
        graph = captured.graph; executable = cu.instantiate(graph)
        held = lambda: (cu.get("cuDeviceGetGraphMemAttribute", 0, 2, at=2), cu.nvml_memory()[2])
    """)
    assert p("[cu.node_type(node) for node in cu.nodes(graph)]") == [ALLOCATE, KERNEL, FREE] * 2
    assert p('cu.result(cu.get, "cuGraphClone", graph), cu.result(cu.instantiate, graph), held()') == (801, 1, (0, 0))
    assert p("run(executable); held()") == (8 * MiB, 8 * MiB)
    assert p("cu.cuDeviceGraphMemTrim(0); held()") == (0, 0)


def test_a_graph_does_not_launch_again_before_its_memory_is_freed(p):
    p('with cu.capture(s) as captured: block = cu.get("cuMemAllocAsync", MiB, s)')
    p("run(executable := cu.instantiate(captured.graph))")
    assert p("cu.result(run, executable), cu.free(block), cu.result(run, executable)") == (1, None, 0)


def test_a_user_object_lives_until_the_last_launch_has_ended(world, p):
    go = world.word()
    p(f"""
        ended = []; destroy = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(ended.append)
        with cu.capture(s) as captured: cu.await_({go}, s)
        cu.call("cuGraphRetainUserObject", captured.graph, cu.get("cuUserObjectCreate", 7, destroy, 1, 1), 1, 1)
        cu.launch_graph(executable := cu.instantiate(captured.graph), s)
        cu.call("cuGraphDestroy", captured.graph); cu.call("cuGraphExecDestroy", executable)
        cu.call("cuLaunchHostFunc", t, destroy, 1); cu.sync(t)
    """)
    assert p("ended") == [1]
    go.set()
    until(lambda: p("ended") == [1, 7])


def test_a_clone_finds_its_nodes_until_they_are_destroyed(world):
    p = start(world)
    p("""
        with cu.capture(s) as captured: cu.spin(1, s, times=3)
        originals, clone = cu.nodes(captured.graph), cu.get("cuGraphClone", captured.graph)
        found = [cu.get("cuGraphNodeFindInClone", node, clone) for node in originals]
    """)
    assert p("found == cu.nodes(clone), [edge[:2] for edge in cu.edges(clone)] == list(zip(found, found[1:]))") == (
        True,
        True,
    )
    p('cu.call("cuGraphDestroyNode", found[1])')
    assert p('[cu.result(cu.get, "cuGraphNodeFindInClone", node, clone) for node in originals]') == [0, 1, 0]
