"""When processes are asked to evict, and what each evictor does."""

import json
import re
import sys
from pathlib import Path

import pytest
from harness import GiB, until
from memory import CAPACITY, CUPY, NO_ROUNDS, TORCH, cache, evict, program, record, status, watch

TARGET = int(0.7 * CAPACITY)


def with_command(world, *words, more=NO_ROUNDS):
    world.config(f"{more}[defaults]\nevict_command = {json.dumps([str(word) for word in words])}")


@pytest.mark.parametrize("managed", [True, False])
def test_passing_the_threshold_calls_an_idle_neighbour(world, managed):
    idle = cache(world, 4)
    taker = program(world, "fill(2)", preload=managed)
    watch(idle)
    assert idle("calls") == []
    taker("fill(1)")
    pressure = record(world, "pressure")
    assert (pressure["used"], pressure["freed"], pressure["reached"]) == (7 * GiB, 2 * GiB, True)
    (call,) = idle("calls")
    assert (call["size"], call["device"], call["context"]) == (32, 0, idle("context"))
    assert (call["used"], call["capacity"], call["wanted"]) == (7 * GiB, CAPACITY, 7 * GiB - TARGET)
    assert record(world, "evict", reason="threshold", evictor="callbacks")["freed"] == 2 * GiB
    taker("fill(2)")
    until(lambda: idle("len(calls)") == 2)


def test_a_round_asks_the_lowest_priority_then_the_longest_idle_and_stops_at_the_target(world):
    recent, old, low = cache(world, 1), cache(world, 1), cache(world, 1, CUGATE_PRIORITY="low")
    recent("cu.spin(100); cu.sync()")
    watch(recent)
    program(world, "cu.alloc(4 * GiB)", preload=False)
    assert record(world, "pressure")["reached"]
    assert low("calls[0]['at']") < old("calls[0]['at']")
    assert recent("calls") == []


def test_a_server_at_95_percent_is_asked_once(world):
    server = program(world, "add_evictor(lambda wanted: None); cu.alloc(7782 * MiB)")
    missed = record(world, "pressure")
    assert (missed["reached"], missed["freed"], missed["backoff_us"]) == (False, 0, 10_000_000)
    watch(server, 7)
    assert server("len(calls)") == len(world.logs("pressure")) == 1


def test_a_busy_process_keeps_its_caches_until_it_is_idle_and_a_refilled_one_is_left_alone(world):
    done = world.word()
    program(world)
    server = program(world, f"s = cu.stream(); cu.await_({done}, s)\n{TORCH}\nfill(7)")
    assert not record(world, "pressure")["reached"]
    watch(server, 7)
    assert server("len(blocks)") == 7
    done.set()
    assert record(world, "evict", reason="threshold", evictor="frameworks")["freed"] == 7 * GiB
    watch(server, 2)
    server("fill(7)")
    until(lambda: len(world.logs("pressure")) == 2)
    watch(server)
    assert server("len(blocks)") == 7


def test_a_callback_that_comes_after_a_missed_round_is_still_asked(world):
    puppet = program(world, "fill(7)")
    record(world, "pressure", reached=False)
    puppet("add_evictor(drop)")
    assert record(world, "evict", evictor="callbacks")["freed"] == 2 * GiB
    assert len(world.logs("pressure")) == 1


def test_the_command_waits_for_company(world):
    with_command(world, "true", more="")
    lone = program(world, "fill(7)")
    watch(lone, 10)
    assert record(world, "pressure") and not world.logs("evict")
    program(world, "cu.alloc(900 * MiB)", preload=False)
    record(world, "evict", evictor="command", reason="threshold")


@pytest.mark.parametrize(
    ("evictor", "setup"),
    [("pools", "cache_in_pool(3 * GiB)"), ("frameworks", TORCH + "fill(3)"), ("frameworks", CUPY + "fill(3)")],
    ids=["pools", "PyTorch", "CuPy"],
)
def test_an_unmodified_program_gives_back_its_cache(world, evictor, setup):
    puppet = program(world, setup + "; cu.alloc(GiB)")
    evict(world, puppet)
    assert record(world, "evict", reason="manual", evictor=evictor)["freed"] == 3 * GiB
    assert status(world, puppet)["memory"] == GiB


def test_a_pool_gives_back_what_was_freed_since_the_last_synchronisation(world):
    puppet = program(world, "keep_pool(); cu.call('cuMemFreeAsync', alloc_async(GiB), 0)")
    puppet("cu.spin(10); cu.sync()")  # The permit may still be out.
    puppet("cu.fail('cuMemPoolTrimTo:999:1:1')")  # The real driver's first trim may do nothing.
    evict(world, puppet)
    assert record(world, "evict", evictor="pools")["freed"] == GiB


def test_a_pool_that_reuses_its_spare_wakes_no_thread(world):
    puppet = program(world, "cache_in_pool(5 * GiB); looks = cu.calls('cuMemGetInfo'); began = time.monotonic()")
    puppet("for _ in range(100): cu.call('cuMemFreeAsync', alloc_async(4 * GiB), 0); time.sleep(0.001)")
    assert puppet("cu.calls('cuMemGetInfo') - looks - 10 * (time.monotonic() - began)") < 10


def test_frameworks_are_neither_imported_nor_initialised(world):
    (world.path / "cupy.py").write_text("raise SystemExit")
    puppet = program(world, f"{TORCH}fill(1); torch.cuda.is_initialized = lambda: False; sys.path.append('.')")
    evict(world, puppet)
    assert puppet("len(blocks), 'cupy' in sys.modules") == (1, False)


def test_only_the_listed_evictors_run_and_in_order(world):
    world.config('[defaults]\nevict = ["pools", "callbacks"]')
    puppet = program(world, f"{TORCH}fill(1); cache_in_pool(GiB); add_evictor(lambda wanted: None)")
    evict(world, puppet)
    assert puppet.exit() == 0
    assert [(each["evictor"], each["freed"]) for each in world.logs("evict")] == [("pools", GiB), ("callbacks", 0)]


def test_the_command_gets_the_figures_and_no_shell_and_can_free_another_program(world):
    stranger = program(world, "fill(6)", preload=False)
    script = f"""
import json, os, sys, time
json.dump([sys.argv[1], dict(os.environ)], open("seen", "w"))
print("noise")
os.kill({stranger.pid}, 9)
while "Z" not in open("/proc/{stranger.pid}/stat").read().split()[2] or len(os.listdir("/proc/{stranger.pid}/task")) > 1:
    time.sleep(0.01)
"""
    with_command(world, sys.executable, "-c", script, "$HOME; *")
    owner = program(world)
    watch(owner, 1)
    program(world, "cu.alloc(4 * GiB)")
    argument, env = json.loads((world.path / "seen").read_text())
    assert argument == "$HOME; *"
    figures = [env[f"CUGATE_EVICT_{name}"] for name in ("PID", "DEVICE", "REASON", "USED", "CAPACITY", "WANTED")]
    assert figures == [str(figure) for figure in (owner.pid, 0, "oom", 6 * GiB, CAPACITY, 2 * GiB)]
    assert env["CUGATE_EVICT_GPU"].startswith("GPU-") and owner.stdout == ""


def test_idle_evict_runs_once_for_each_idle_spell(world):
    world.config('[defaults]\nidle_evict = "200ms"')
    done = world.word()
    puppet = program(world, f"s = cu.stream(); cu.await_({done}, s); fill(2); add_evictor(drop); calls.clear()")
    watch(puppet)
    assert puppet("calls") == []
    done.set()
    assert record(world, "evict", reason="idle")["freed"] == 2 * GiB
    watch(puppet)
    assert puppet("len(calls)") == 1
    puppet("cu.spin(10, s)")
    until(lambda: puppet("len(calls)") == 2)


def test_nothing_is_evicted_during_a_capture(world):
    puppet = program(world, "fill(4); add_evictor(lambda wanted: (cu.sync(), drop())); s = cu.stream()")
    puppet("capture = cu.capture(s).__enter__(); cu.spin(10, s)")
    program(world, "fill(3)", preload=False)
    watch(puppet, 100)
    assert puppet("calls") == []
    assert puppet("capture.__exit__(); len(cu.nodes(capture.graph))") == 1
    record(world, "evict", freed=4 * GiB)


def test_watching_keeps_no_context_alive(world):
    puppet = program(world, "add_evictor(drop)", CUGATE_SIM_CONTEXT=GiB)
    watch(puppet, 2)
    puppet("cu.call('cuDevicePrimaryCtxRelease_v2', 0)")
    evict(world, puppet)
    assert puppet("calls, cu.nvml_memory()[2]") == ([], 0)


def test_an_idle_process_looks_at_the_gpu_without_waking_its_memory_thread(world):
    puppet = program(world, "add_evictor(drop); cache_in_pool(GiB)")
    (task,) = (each for each in Path(f"/proc/{puppet.pid}/task").iterdir() if "memory" in (each / "comm").read_text())

    def sleeps_through():
        before = re.search(r"\nvoluntary_ctxt_switches.*", (task / "status").read_text())[0]
        watch(puppet)
        return before in (task / "status").read_text()

    until(sleeps_through)
