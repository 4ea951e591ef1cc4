"""The default evictors never hurt the process that they run in."""

import pytest
from gating import PATIENT, hold, knock
from harness import BUILD, GiB, until
from memory import CUPY, NO_ROUNDS, TORCH, evict, program, record, status, warnings, watch

# Like PyTorch, it frees under a lock that each allocation needs. `before` runs under that lock.
ALLOCATOR = f"""{TORCH}
import threading
lock, entered, before = threading.Lock(), threading.Event(), lambda: None
def empty_cache():
    with lock:
        entered.set()
        before()
        drop()
torch.cuda.empty_cache = empty_cache
s = cu.stream()
"""
CAPTURED = """
s = cu.stream()
fill(2)
with cu.capture(s) as captured:
    cu.add(blocks[0], 1, 1, s)
graph = captured.graph
"""
# Each passes the captured work on from `graph`, and says how to destroy what then has it.
KEEPERS = {
    "graph": ("last = cu.get('cuGraphCreate', 0); graph, last = last, graph", "cuGraphDestroy"),
    "executable": ("last = cu.instantiate(graph)", "cuGraphExecDestroy"),
    "clone": ("last = cu.get('cuGraphClone', graph)", "cuGraphDestroy"),
    "parent": (
        "last = cu.get('cuGraphCreate', 0); cu.get('cuGraphAddChildGraphNode', last, None, 0, graph)",
        "cuGraphDestroy",
    ),
}


def begin_evicting(world, puppet):
    return world.spawn(BUILD / "bin/cugate", "evict", puppet.pid)


@pytest.mark.parametrize("framework", [CUPY, TORCH], ids=["CuPy", "PyTorch"])
@pytest.mark.parametrize("keeper", KEEPERS)
def test_a_cache_stays_while_captured_work_can_be_replayed(world, framework, keeper):
    pass_on, destroy = KEEPERS[keeper]
    puppet = program(world, f"{framework}{CAPTURED}{pass_on}; cu.call('cuGraphDestroy', graph)")
    evict(world, puppet)
    assert puppet("len(blocks)") == 2
    puppet(f"cu.call('{destroy}', last)")
    evict(world, puppet)
    assert puppet("blocks") == []


def test_a_graph_still_replays_after_a_neighbour_has_run_out_of_memory(world):
    puppet = program(world, f"{CUPY}{CAPTURED}executable = cu.instantiate(graph); temporary = blocks[0]")
    program(world, "try_alloc(7 * GiB)")
    assert puppet("cu.launch_graph(executable, s); cu.sync(); cu.read_words(temporary, 1)") == [1]


def test_a_capture_into_the_programs_own_graph_counts_once(world):
    puppet = program(world, f"{CUPY}fill(1); s = cu.stream(); graph = cu.get('cuGraphCreate', 0)")
    puppet("cu.call('cuStreamBeginCaptureToGraph', s, graph, None, None, 0, 0); cu.add(blocks[0], 1, 1, s)")
    puppet("cu.get('cuStreamEndCapture', s, at=1)")
    evict(world, puppet)
    assert puppet("cu.call('cuGraphDestroy', graph); len(blocks)") == 1
    evict(world, puppet)
    assert puppet("blocks") == []


def test_a_process_that_is_alone_keeps_its_caches_until_it_has_company(world):
    puppet = program(world, f"{CUPY}fill(5); cache_in_pool(2 * GiB)")
    assert not record(world, "pressure")["reached"]
    watch(puppet, 10)
    assert status(world, puppet)["memory"] == 7 * GiB
    program(world)
    until(lambda: status(world, puppet)["memory"] < 7 * GiB)


@pytest.mark.parametrize("device", [0, 1], ids=["this GPU", "another GPU"])
def test_no_cache_is_emptied_behind_a_kernel_that_waits_for_the_host(world, device):
    world.env["CUGATE_SIM_GPUS"] = "2"
    world.config(NO_ROUNDS + '[defaults]\noom_wait = "2s"')
    puppet = program(world, f"{ALLOCATOR}fill(6); cu.context({device}); s = cu.stream()")
    release = hold(world, puppet)
    program(world, "try_alloc(4 * GiB)")
    assert puppet("entered.is_set(), lock.locked(), len(blocks)") == (False, False, 6)
    puppet(f"cu.signal({release}, cu.stream()); cu.sync()")
    program(world, "cu.alloc(4 * GiB)")
    assert warnings(world, puppet) == []


def test_the_threshold_leaves_the_cache_of_a_process_that_is_busy_on_another_gpu(world):
    world.env["CUGATE_SIM_GPUS"] = "2"
    puppet = program(world, f"{ALLOCATOR}fill(4); cu.context(1); s = cu.stream()")
    release = hold(world, puppet)
    program(world, "fill(3)")
    watch(puppet, 20)
    assert not puppet("entered.is_set()")
    release.set()
    assert record(world, "evict", reason="threshold", evictor="frameworks")["freed"] == 4 * GiB


def test_a_process_that_never_rests_still_gives_its_cache_to_a_neighbour(world):
    world.config(NO_ROUNDS)
    puppet = program(world, f"{ALLOCATOR}fill(6); before = lambda: states.append(cu.cuStreamQuery(s)); states = []")
    loop = "cu.context(); last = cu.record(s)\nwhile blocks: cu.spin(20_000, s); older, last = last, cu.record(s); cu.call('cuEventSynchronize', older)"
    busy = puppet.begin(loop, thread="trainer")
    until(lambda: world.journal(pid=puppet.pid))
    program(world, "cu.alloc(4 * GiB)")
    busy.result()
    assert puppet("states") == [0]


@pytest.mark.parametrize("evictors", ['"frameworks"', '"frameworks", "spill"'], ids=["default", "spill"])
def test_a_launch_that_the_evictor_waits_for_goes_on_and_no_free_waits_for_its_kernel(world, evictors):
    world.config(f'{NO_ROUNDS}[defaults]\nevict = [{evictors}]\noom_wait = "1h"')
    puppet = program(world, f"{ALLOCATOR}fill(2); launched = threading.Event(); before = launched.wait")
    begin_evicting(world, puppet)
    until(lambda: puppet("entered.is_set()"))
    release = hold(world, puppet)
    puppet("launched.set()")
    assert puppet("lock.acquire(timeout=10), blocks") == (True, [])
    assert status(world, puppet)["memory"] == 2 * GiB
    release.set()
    until(lambda: status(world, puppet)["memory"] == 0)
    assert puppet("cu.mem_info()[0]") == 8 * GiB


def test_an_allocation_gets_the_blocks_whose_free_was_postponed(world):
    world.config(NO_ROUNDS)
    puppet = program(world, f"{ALLOCATOR}fill(6); launched = threading.Event(); before = launched.wait")
    evicting = begin_evicting(world, puppet)
    until(lambda: puppet("entered.is_set()"))
    release = hold(world, puppet)
    puppet("launched.set()")
    assert evicting.wait(30) == 0
    allocated = puppet.begin("cu.context(); try_alloc(7 * GiB)", thread="allocator")
    until(lambda: puppet("cu.calls('cuMemFree')"))
    release.set()
    assert allocated.result() == 0


def test_a_slow_callback_does_not_open_the_gate(world):
    world.config(f'{PATIENT}{NO_ROUNDS}[defaults]\noom_wait = "1h"')
    server = program(world, "s = cu.stream()", CUGATE_PRIORITY="high")
    slow = program(world, "s = cu.stream(); add_evictor(lambda _: time.sleep(3600))", CUGATE_PRIORITY="low")
    release = hold(world, server)
    begin_evicting(world, slow)
    until(lambda: slow("calls"))
    launches = slow.begin("cu.context(); [(cu.spin(1, s), cu.sync(s)) for _ in range(100)]", thread="trainer")
    watch(server, 8)
    assert len(world.journal(pid=slow.pid)) < 30
    release.set()
    launches.result()


def test_waiting_for_a_slow_neighbour_does_not_open_the_gate(world):
    world.config(f'{PATIENT}{NO_ROUNDS}[defaults]\noom_wait = "1h"')
    server = program(world, "s = cu.stream()", CUGATE_PRIORITY="high")
    slow = program(world, "fill(6); add_evictor(lambda _: time.sleep(3600))")
    asker = program(world, "s = cu.stream()")
    release = hold(world, server)
    asker.begin("cu.context(); try_alloc(4 * GiB)", thread="allocator")
    until(lambda: slow("calls"))
    ran = knock(world, asker)
    release.set()
    until(lambda: ran.value)


def test_a_paused_process_finishes_its_queue_for_a_callback_that_waits_for_it(world):
    world.config(f'{PATIENT}{NO_ROUNDS}[defaults]\noom_wait = "1h"')
    server = program(world, "s = cu.stream()", CUGATE_PRIORITY="high")
    trainer = program(world, "s = cu.stream(); fill(2); add_evictor(lambda _: (cu.sync(), drop()))")
    release = hold(world, trainer)
    trainer("cu.spin(500, s, times=8)")
    hold(world, server)
    release.set()
    evict(world, trainer)
    assert trainer("blocks") == []


@pytest.mark.parametrize("endless", ["cu.await_({word}, s)", "cu.wait_value({word}, s)"], ids=["kernel", "wait"])
def test_a_spill_that_gave_up_on_endless_work_holds_nothing_up(world, endless):
    world.config(f'[gate]\nmax_wait = "200ms"\n{NO_ROUNDS}[defaults]\nevict = ["spill"]')
    puppet = program(world, "other = cu.context(primary=False); cu.context(); cu.alloc(8 * MiB); s = cu.stream()")
    word = world.word()
    puppet(endless.format(word=word))
    evict(world, puppet)
    assert "max_wait" in record(world, "warning")["message"]
    # At a second each, these would outlast the wait for the answer.
    puppet("t = cu.stream()\nfor _ in range(100):\n    with cu.capture(t): cu.spin(1, t)")
    assert puppet("cu.cuCtxDestroy_v2(other)") == 0
    word.set()
