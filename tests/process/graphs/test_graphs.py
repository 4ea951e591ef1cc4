"""Captures always succeed, graphs pause midway, and programs cannot tell."""

import pytest
from gating import ONE_PERMIT, PATIENT, detach, hold, ready
from harness import until
from memory import status

HELPERS = """
    data = cu.alloc(4); cu.write(data, bytes(4))
    def adding(*values):
        with cu.capture(s) as captured:
            for value in values:
                cu.spin(200, s)
                cu.add(data, 1, value, s)
        return captured.graph
    def total(executable):
        cu.write(data, bytes(4)); cu.launch_graph(executable, s); cu.sync()
        return cu.read_words(data, 1)[0]
    def set_value(executable, node, value):
        arguments = cu.parameters(data, 1, value)
        changed = cu.pack("P7IPPPP", cu.function("add"), 1, 1, 1, 1, 1, 1, 0, ctypes.addressof(arguments), 0, 0, 0)
        cu.call("cuGraphExecKernelNodeSetParams_v2", executable, node, changed)
    def update(executable, graph):
        return cu.cuGraphExecUpdate_v2(executable, graph, cu.pack("3P", 0, 0, 0))
"""


@pytest.fixture
def trainer(world):
    world.config(PATIENT)
    puppet = ready(world)
    puppet(HELPERS)
    return puppet


@pytest.mark.parametrize("mode", ["GLOBAL", "THREAD_LOCAL", "RELAXED"])
def test_a_capture_survives_the_gate_and_needs_no_permit(world, trainer, mode):
    server = ready(world, CUGATE_PRIORITY="high")
    trainer.begin("cu.context(); other = cu.stream()", thread="other").result()
    go_on = hold(world, trainer)
    trainer(f"t = cu.stream(); open_capture = cu.capture(t, cu.{mode}).__enter__(); cu.spin(10, t)")
    trainer.begin("cu.spin(800, other, times=200)", thread="other").result()
    release = hold(world, server)
    queries = trainer("cu.calls('cuEventQuery')")
    until(lambda: trainer("cu.calls('cuEventQuery')") > queries + 2)
    assert trainer("cu.spin(10, t); open_capture.__exit__(); len(cu.nodes(open_capture.graph))") == 2
    go_on.set(), release.set()
    assert detach(world, trainer)["launches"] == 201


def kernels_after_a_pause(world, trainer, server, warm_launches):
    started, go_on = world.word(), world.word(1)
    trainer(f"""
        with cu.capture(s) as captured:
            cu.signal({started}, s); cu.await_({go_on}, s); cu.spin(800, s, times=40)
        executable = cu.instantiate(captured.graph)
        for _ in range({warm_launches}):
            cu.launch_graph(executable, s); cu.sync()
    """)
    started.set(0), go_on.set(0)
    before, served = len(world.journal(name="spin")), len(world.journal(name="spin_server"))
    trainer("cu.launch_graph(executable, s)")
    until(lambda: started.value)
    release = hold(world, server)
    # Queued beforehand: a server that is slow inside a launch would rightly let the trainer run.
    server(f"t = cu.stream(); cu.await_({go_on}, t); cu.spin(30000, t, name='spin_server')")
    until(lambda: status(world, trainer)["state"] == "waiting")
    go_on.set()
    until(lambda: len(world.journal(name="spin_server")) > served)
    ran = len(world.journal(name="spin")) - before
    release.set()
    trainer("cu.sync()")
    assert len(world.journal(name="spin")) - before == 40
    return ran


# Until the nodes have been timed, points stand every few nodes.
@pytest.mark.parametrize(("warm_launches", "most"), [(0, 18), (5, 1)])
def test_a_graph_pauses_midway(world, trainer, warm_launches, most):
    server = ready(world, CUGATE_PRIORITY="high")
    # A server that a busy CPU keeps from renewing its lease rightly lets the trainer run too.
    assert any(kernels_after_a_pause(world, trainer, server, warm_launches) <= most for _ in range(4))


def test_a_graph_gives_up_its_turn_midway(world):
    world.config(ONE_PERMIT)
    first, second = ready(world), ready(world)
    first("""
        with cu.capture(s) as captured:
            cu.spin(100000, s, times=600)
        cu.launch_graph(cu.instantiate(captured.graph), s)
    """)
    second("cu.spin(10, s); cu.sync()", timeout=50)
    assert len(world.journal(pid=first.pid)) < 600


def test_a_graph_alone_is_launched_as_it_is(world, trainer):
    assert trainer("total(cu.instantiate(adding(1, 2, 4)))") == 7
    assert trainer("cu.calls('cuGraphAddBatchMemOpNode')") == 0
    assert detach(world, trainer)["graph_pause_points"] == 0


@pytest.mark.parametrize("neighbour_from", range(4))
def test_walking_cloning_and_updating_behave_as_without_cugate(world, trainer, neighbour_from):
    steps = [
        ("graph = adding(1, 2, 4); executable = cu.instantiate(graph); nodes = cu.nodes(graph)", 7),
        ("set_value(executable, nodes[3], 20)", 25),
        ("cu.call('cuGraphNodeSetEnabled', executable, nodes[1], 0)", 24),
        ("other = adding(100, 200, 400); assert update(executable, other) == 0; cu.call('cuGraphDestroy', other)", 600),
        ("assert update(executable, adding(1)) == 910", 600),
        ("cu.call('cuGraphNodeSetEnabled', executable, nodes[1], 1); set_value(executable, nodes[5], 9)", 309),
        ("assert cu.nodes(graph) == nodes and len(cu.edges(graph)) == 5", 309),
        ("assert total(cu.instantiate(cu.get('cuGraphClone', graph))) == 7; cu.call('cuGraphDestroy', graph)", 309),
    ]
    for number, (step, expected) in enumerate(steps):
        if number == neighbour_from:
            ready(world, CUGATE_PRIORITY="high")
        trainer(step)
        assert trainer("total(executable)") == expected, step
    trainer("cu.call('cuGraphExecDestroy', executable)")
    assert detach(world, trainer)["graph_pause_points"] == len(steps) + 1 - neighbour_from
    assert not world.logs("warning")


def clones_for(puppet, updates, launches):
    """A decoder captures its graph anew as its context grows, updates the executable from that, and destroys the graph."""
    before = puppet("cu.calls('cuGraphClone')")
    for value in range(1, updates + 1):
        puppet(f"graph = adding({value}, 10); assert update(executable, graph) == 0; cu.call('cuGraphDestroy', graph)")
        assert puppet(f"[total(executable) for _ in range({launches})]") == [value + 10] * launches
    return puppet("cu.calls('cuGraphClone')") - before


@pytest.mark.parametrize("lower", [False, True], ids=["alone", "above a neighbour"])
def test_updates_soon_cost_nothing_where_no_twin_is_needed(world, trainer, lower):
    if lower:
        ready(world, CUGATE_PRIORITY="low")
    trainer("executable = cu.instantiate(adding(0, 0))")
    assert [clones_for(trainer, 8, launches=1), clones_for(trainer, 4, launches=1)] == [8, 0]
    ready(world, CUGATE_PRIORITY="high")
    clones_for(trainer, 1, launches=1)
    assert detach(world, trainer)["graph_pause_points"] == 1


def test_a_twin_follows_an_update_only_when_it_is_launched(world, trainer):
    ready(world, CUGATE_PRIORITY="high")
    trainer("first = adding(0, 0); executable = cu.instantiate(first); [total(executable) for _ in range(3)]")
    assert [clones_for(trainer, 3, launches=2), clones_for(trainer, 3, launches=0)] == [2 * 3, 3]
    assert trainer("set_value(executable, cu.nodes(first)[3], 20); total(executable)") == 23
    assert detach(world, trainer)["graph_pause_points"] == 3 + 2 * 3 + 1


def test_launches_of_one_graph_stay_in_order_when_its_twin_takes_over(world, trainer):
    go_on, server = world.word(1), ready(world, CUGATE_PRIORITY="high")
    trainer(f"""
        with cu.capture(s) as captured:
            cu.launch("first", stream=s); cu.await_({go_on}, s); cu.launch("last", stream=s)
        executable = cu.instantiate(captured.graph)
        cu.launch_graph(executable, s); cu.sync()
    """)
    server.exit(), go_on.set(0)
    trainer("cu.launch_graph(executable, s)")
    ready(world, CUGATE_PRIORITY="high")
    trainer("cu.launch_graph(executable, cu.stream()); t = cu.stream(); cu.spin(20000, t); cu.sync(t)")
    go_on.set()
    trainer("cu.sync()")
    order = ["first", "await", "last"]
    assert [kernel.name for kernel in world.journal() if kernel.name in order] == order * 3
    assert detach(world, trainer)["graph_pause_points"] == 2


def test_programmatic_edges_are_left_alone(world, trainer):
    ready(world, CUGATE_PRIORITY="high")
    trainer("""
        with cu.capture(s) as captured:
            cu.spin(800, s, times=2); cu.spin(800, s, attributes={cu.PROGRAMMATIC: 1}, times=20)
        cu.launch_graph(cu.instantiate(captured.graph), s); cu.sync()
    """)
    assert trainer("cu.calls('cuGraphAddEventRecordNode')") == 1
    assert trainer("cu.calls('cuGraphAddBatchMemOpNode')") <= 1


@pytest.mark.parametrize("refused", ["cuGraphClone:801", "cuGraphAddBatchMemOpNode:801", "cuGraphLaunch:1:1:1"])
def test_a_graph_that_the_driver_will_not_change_stays_whole(world, trainer, refused):
    ready(world, CUGATE_PRIORITY="high")
    trainer(f"cu.fail('{refused}'); executable = cu.instantiate(adding(1, 2, 4))")
    assert trainer("[total(executable), total(executable)]") == [7, 7]
    record = detach(world, trainer)
    assert (record["graph_launches"], record["graph_pause_points"]) == (2, 0)


@pytest.mark.parametrize("with_params", [False, True])
def test_a_twin_keeps_the_priorities_of_its_nodes(world, trainer, with_params):
    ready(world, CUGATE_PRIORITY="high")
    trainer(f"""
        with cu.capture(s) as captured:
            cu.spin(10, s); cu.spin(10, s, attributes={{cu.PRIORITY: -3}})
        if {with_params}:
            executable = cu.get("cuGraphInstantiateWithParams", captured.graph, cu.pack("4Q", 8, 0, 0, 0))
        else:
            executable = cu.instantiate(captured.graph, 8)
        cu.launch_graph(executable, s); cu.sync()
    """)
    assert [kernel.priority for kernel in world.journal(pid=trainer.pid)] == [0, -3]
    assert detach(world, trainer)["graph_pause_points"] == 1


LARGE = """
    with cu.capture(s) as captured:
        {first}
        cu.launch("nothing", stream=s, times=700)
    executable = cu.instantiate(captured.graph)
"""


@pytest.mark.parametrize("waits", ["ahead", "inside"])
def test_twins_of_a_large_graph_do_not_fill_the_queue_behind_a_waiting_kernel(world, waits):
    world.config('[gate]\nmax_wait = "200ms"')
    ready(world, CUGATE_PRIORITY="high")
    trainer, go_on = ready(world), world.word()
    trainer(LARGE.format(first=f"cu.await_({go_on}, s)" if waits == "inside" else ""))
    if waits == "ahead":
        trainer(f"cu.launch_graph(executable, s); cu.sync(); cu.await_({go_on}, s)")
    for thread in ("one", "another"):
        trainer.begin("cu.context(); [cu.launch_graph(executable, s) for _ in range(4)]", thread=thread).result()
    go_on.set()
    trainer("cu.sync()")
    assert detach(world, trainer)["graph_pause_points"] == 2 + (waits == "ahead")


@pytest.mark.parametrize(
    "wait",
    ["cu.await_({}, s)", "cu.await_({}, cu.stream())", "cu.wait_value({}, s)"],
    ids=["kernel", "beside", "value"],
)
def test_no_twin_is_made_while_work_may_be_waiting_for_the_host(world, wait):
    ready(world, CUGATE_PRIORITY="high")
    trainer, go_on = ready(world), world.word()
    trainer(LARGE.format(first=""))
    trainer(wait.format(go_on) + "; [cu.launch_graph(executable, s) for _ in range(8)]")
    go_on.set()
    trainer("cu.sync(); cu.launch_graph(executable, s); cu.sync()")
    assert detach(world, trainer)["graph_pause_points"] == 1


def test_another_threads_launch_waits_for_a_twin_but_not_for_ever(world):
    ready(world, CUGATE_PRIORITY="high")
    trainer = ready(world)
    trainer(LARGE.format(first="") + "    cu.stall('cuGraphInstantiateWithFlags:600000')")
    launched = trainer.begin("cu.context(); cu.launch_graph(executable, s)", thread="other")
    until(lambda: trainer("cu.calls('cuGraphInstantiateWithFlags')") == 2)
    assert trainer("start = time.monotonic(); cu.spin(10, cu.stream()); time.monotonic() - start") >= 0.25
    trainer("cu.stall('')")
    launched.result()


def test_a_program_that_keeps_graphs_queued_gets_a_twin_when_a_rival_comes(world):
    world.config('[gate]\nquantum = "10s"\nmax_wait = "60s"')
    trainer = ready(world)
    trainer(LARGE.format(first="cu.spin(100000, s)") + "    [cu.launch_graph(executable, s) for _ in range(10)]")
    ready(world, CUGATE_PRIORITY="high")
    trainer("cu.launch_graph(executable, s); cu.sync()")
    assert detach(world, trainer)["graph_pause_points"] == 1


@pytest.mark.parametrize("quantum", ["10s", "150ms"], ids=["idle in time", "never idle in time"])
def test_large_graphs_that_are_queued_ahead_keep_their_pause_points(world, quantum):
    world.config(f'[gate]\nquantum = "{quantum}"\nmax_wait = "60s"')
    ready(world, CUGATE_PRIORITY="high")
    trainer = ready(world)
    trainer("""
        with cu.capture(s) as captured:
            cu.spin(500, s, times=400)
        executable = cu.instantiate(captured.graph)
        for _ in range(6):
            cu.launch_graph(executable, s)
        cu.sync()
    """)
    assert detach(world, trainer)["graph_pause_points"] == 6
