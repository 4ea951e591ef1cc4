"""What a program that sizes itself by free memory is shown."""

import shutil
import sys

import pytest
import spilling
from gating import hold
from harness import GiB, MiB, until
from memory import CAPACITY, NO_ROUNDS, TORCH, cache, evict, program, record, status, watch

READERS = {"CUDA": "cu.mem_info()[0]", "NVML": "cu.nvml_memory()[1]"}
readers = pytest.mark.parametrize("free", READERS.values(), ids=READERS)


def idle(world, code, **options):
    puppet = program(world, code, **options)
    watch(puppet, 8)
    return puppet


@pytest.mark.parametrize(
    ("free", "context"),
    [(READERS["CUDA"], True), (READERS["NVML"], True), (READERS["NVML"], False)],
    ids=["CUDA", "NVML", "NVML before CUDA"],
)
def test_a_newcomer_sees_an_idle_cache_as_free_and_it_is(world, free, context):
    neighbour = idle(world, f"{TORCH}fill(3); cache_in_pool(GiB); cu.alloc(GiB); add_evictor(lambda _: None)")
    assert program(world, context=context)(free) == 7 * GiB
    assert program(world, preload=False)(free) == 7 * GiB
    assert neighbour("calls") == []
    assert record(world, "evict", reason="newcomer", evictor="frameworks")["freed"] == 3 * GiB


def test_a_newcomer_takes_nothing_from_the_busy_or_from_a_higher_priority(world):
    busy = program(world, f"{TORCH}fill(2); s = cu.stream()")
    hold(world, busy)
    higher = idle(world, f"{TORCH}fill(1)", CUGATE_PRIORITY="high")
    assert program(world)("cu.mem_info()[0]") == 5 * GiB
    assert (busy("len(blocks)"), higher("len(blocks)")) == (2, 1)


def test_only_the_first_reading_asks_and_only_if_it_could_gain(world):
    early = program(world, "cu.mem_info()")
    neighbour = idle(world, f"{TORCH}fill(4)")
    assert early("cu.mem_info()[0]") == 4 * GiB
    assert program(world, CUGATE_MEMORY_LIMIT="2GiB")("cu.mem_info()[0]") == 2 * GiB
    assert neighbour("len(blocks)") == 4
    assert program(world, CUGATE_MEMORY_LIMIT="6GiB")("cu.mem_info()[0]") == 6 * GiB


def test_a_stuck_neighbour_does_not_keep_the_answer_back(world):
    world.config('[defaults]\noom_wait = "1h"')
    idle(world, f"{TORCH}fill(4); torch.cuda.empty_cache = lambda: time.sleep(3600)")
    assert program(world)("cu.mem_info()[0]") == 4 * GiB


def test_a_monitor_empties_no_cache(world):
    neighbour = idle(world, f"{TORCH}fill(4)")
    code = """
import ctypes
nvml, device, info = ctypes.CDLL("libnvidia-ml.so.1"), ctypes.c_void_p(), (ctypes.c_uint64 * 3)()
nvml.nvmlInit_v2(), nvml.nvmlDeviceGetHandleByIndex_v2(0, ctypes.byref(device)), nvml.nvmlDeviceGetMemoryInfo(device, info)
print(info[1])
"""
    as_monitor = [shutil.which("bash"), "-c", 'exec -a nvidia-smi "$@"', "bash", sys.executable, "-c", code]
    assert world.run(*as_monitor, preload=True, PYTHONHOME=sys.base_prefix).stdout == f"{4 * GiB}\n"
    assert neighbour("len(blocks)") == 4


@readers
def test_free_memory_falls_by_what_the_reader_took_although_a_neighbour_evicts(world, free):
    neighbour = program(world, "fill(4); add_evictor(lambda _: drop())")
    newcomer = program(world)
    assert newcomer(free) == 4 * GiB
    newcomer("fill(3)")
    assert record(world, "evict", reason="threshold")["freed"] == 4 * GiB
    assert newcomer(free) == GiB
    # The neighbour's cache does not count twice when it fills again.
    neighbour("fill(2)")
    assert newcomer(free) == GiB
    assert newcomer(f"drop(); {free}") == 4 * GiB


def test_an_eviction_that_is_still_under_way_is_no_rise_either(world):
    world.config(NO_ROUNDS + '[defaults]\noom_wait = "1h"')
    neighbour = program(world, "fill(6); add_evictor(lambda _: (drop(), time.sleep(3600)))")
    newcomer = program(world)
    assert newcomer("cu.mem_info()[0]") == 2 * GiB
    newcomer("fill(3)")
    until(lambda: status(world, neighbour)["memory"] == 0)
    assert newcomer("cu.mem_info()[0]") == 0


def test_a_reading_before_cuda_starts_counts_too(world):
    neighbour, newcomer = cache(world, 4), program(world, context=False)
    assert newcomer(READERS["NVML"]) == 4 * GiB
    newcomer("cu.context(); fill(1)")
    evict(world, neighbour)
    assert newcomer(READERS["NVML"]) == newcomer(READERS["CUDA"]) == 3 * GiB


def test_what_a_neighbour_frees_by_itself_shows_at_once(world):
    neighbour, newcomer = cache(world, 2), program(world)
    other = program(world, "fill(3)")
    assert newcomer("cu.mem_info()[0]") == 3 * GiB
    evict(world, neighbour)
    other("drop()")
    assert newcomer("cu.mem_info()[0]") == 6 * GiB


def test_live_data_counts_as_free_only_for_a_reader_that_spills(world):
    spilling.configure(world)
    spilling.program(world, "plain(40 * MiB)")
    spiller = program(world)
    until(lambda: spiller("cu.mem_info()[0]") == 64 * MiB)
    plain = world.path / "plain.toml"
    plain.write_text(NO_ROUNDS)
    assert program(world, CUGATE_CONFIG=plain)("cu.mem_info()[0], cu.nvml_memory()[1]") == (24 * MiB, 24 * MiB)


@pytest.mark.parametrize(("limit", "size"), [("33%", 0.33 * CAPACITY), ("1001MiB", 1001 * MiB)])
def test_a_limit_shows_a_card_of_whole_pages(world, limit, size):
    total = int(size) // (2 * MiB) * 2 * MiB
    puppet = program(world, context=False, CUGATE_MEMORY_LIMIT=limit)
    assert puppet("cu.nvml_memory()") == (total, total, 0)
    assert puppet("cu.context(); cu.mem_info(), cu.get('cuDeviceTotalMem_v2', 0)") == ((total, total), total)
    assert puppet(f"cu.result(cu.mem_create, {total})") == 0
