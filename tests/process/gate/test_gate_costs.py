"""The gate makes no launch wait for the GPU's progress, and nothing in it grows with what has come and gone."""

from pathlib import Path

import pytest
from gating import PATIENT, detach, hold, ready
from harness import until

LAUNCHES = {
    "kernels": ("", "cu.spin(800, s)"),
    "overlapping kernels": ("", "cu.spin(800, s, attributes={cu.PROGRAMMATIC: 1})"),
    "fresh graph": ("cu.spin(10, s, times=5)", "cu.launch_graph(executable, s)"),
    "graph with memory nodes": (
        'block = cu.get("cuMemAllocAsync", MiB, s); cu.spin(10, s); cu.call("cuMemFreeAsync", block, s)',
        "cu.launch_graph(executable, s)",
    ),
}


@pytest.mark.parametrize("kind", LAUNCHES)
def test_a_program_can_feed_a_waiting_kernel_from_the_host(world, kind):
    world.config(PATIENT)
    server, feeder = ready(world, CUGATE_PRIORITY="high"), ready(world)
    server.begin("cu.context()\nwhile True: cu.launch('nothing'); time.sleep(0.05)", thread="pulse")
    captured, launch = LAUNCHES[kind]
    if captured:
        feeder(f"with cu.capture(s) as captured: {captured}\nexecutable = cu.instantiate(captured.graph)")
    fed = hold(world, feeder)
    feeder(f"for _ in range(12): {launch}", timeout=20)
    fed.set()
    feeder("cu.sync()")
    assert detach(world, feeder)["launches"] == 13


def test_the_timed_twin_stands_in_while_work_is_queued(world):
    world.config(PATIENT)
    ready(world, CUGATE_PRIORITY="high")
    trainer = ready(world)
    trainer("with cu.capture(s) as captured: cu.spin(800, s, times=12)\nexecutable = cu.instantiate(captured.graph)")
    trainer("cu.launch_graph(executable, s)")
    fed = hold(world, trainer)
    trainer("for _ in range(6): cu.launch_graph(executable, s)")
    assert trainer("cu.calls('cuGraphInstantiateWithFlags')") == 2  # its own, and the timed twin
    fed.set()
    before = trainer("cu.sync(); cu.calls('cuGraphAddBatchMemOpNode')")
    assert trainer("cu.launch_graph(executable, s); cu.sync(); cu.calls('cuGraphAddBatchMemOpNode')") - before == 11


def test_a_destroyed_context_leaves_no_mapping(world):
    ready(world, CUGATE_PRIORITY="high")
    trainer = ready(world)

    def mappings(contexts):
        trainer(f"""
            for _ in range({contexts}):
                made = cu.context(primary=False); cu.spin(10); cu.sync(); cu.call("cuCtxDestroy_v2", made)
        """)
        return Path(f"/proc/{trainer.pid}/maps").read_text().count(str(world.board_dir))

    assert mappings(1) == mappings(20)
    assert detach(world, trainer)["pause_points"] == 21


def test_idle_threads_and_streams_are_not_looked_at_and_count_again_when_they_wake(world):
    world.config(PATIENT)
    engine, trainer = ready(world, CUGATE_PRIORITY="high"), ready(world)
    engine("streams = [cu.stream() for _ in range(16)]")
    for thread in range(8):
        engine.begin("cu.context()\nfor t in streams: cu.launch('nothing', stream=t)", thread=f"t{thread}").result()
    release = hold(world, engine)
    trainer.begin("cu.spin(10, s)")
    queries = engine("cu.calls('cuEventQuery')")
    until(lambda: engine("cu.calls('cuEventQuery')") > queries + 3000)
    again, ran = world.word(), world.word()
    engine.begin(f"cu.await_({again}, streams[5])", thread="t3").result()
    release.set()
    trainer.begin(f"cu.signal({ran}, s)")
    engine("cu.sync(s)")
    queries = engine("cu.calls('cuEventQuery')")
    until(lambda: engine("cu.calls('cuEventQuery')") > queries + 100)
    assert not ran.value
    again.set()
    until(lambda: ran.value)
    assert detach(world, engine)["launches"] == 8 * 16 + 2
