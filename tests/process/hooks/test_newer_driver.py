"""The calls of recent releases are hooked, and those of future ones are never trusted. See programs/newer_driver.c."""

import pytest
import spilling
from gating import ONE_PERMIT, PROGRAMS, detach, hold, knock, member, ready
from harness import GiB, MiB
from memory import OUT_OF_MEMORY, program, warnings

NEWER = PROGRAMS / "newer"
REFUSED = 304


@pytest.fixture(autouse=True)
def newer_driver(world):
    world.env["LD_LIBRARY_PATH"] = f"{NEWER}:{world.env['LD_LIBRARY_PATH']}"


def with_spilled_block(world, code="", **options):
    spilling.configure(world)
    puppet = spilling.program(world, f"{code}\nblock = plain(8 * MiB)", **options)
    assert spilling.spill(world, puppet) == 8 * MiB
    return puppet


def test_a_recapture_is_no_work_for_the_gate(world):
    world.config(ONE_PERMIT)
    puppet = ready(world)
    puppet("data = cu.alloc(4); cu.write(data, bytes(4)); graph = cu.get('cuGraphCreate', 0)")
    release = hold(world, ready(world))
    puppet("cu.call('cuStreamBeginRecaptureToGraph', s, cu.GLOBAL, graph, None, None); cu.add(data, 1, 5, s)")
    assert puppet("cu.get('cuStreamEndCapture', s, at=1) == graph and len(cu.nodes(graph))") == 1
    release.set()
    assert puppet("cu.launch_graph(cu.instantiate(graph), s); cu.sync(); cu.read_words(data, 1)") == [5]


def test_a_capture_for_graphics_is_left_alone_until_it_ends(world):
    world.config(ONE_PERMIT)
    puppet = ready(world)
    hold(world, ready(world))
    puppet("cu.call('cuStreamBeginCaptureToCig', s, None); cu.spin(1, s)")
    assert puppet("cu.calls('cuEventRecord') + cu.calls('cuStreamWaitValue32')") == 0
    puppet("cu.call('cuStreamEndCaptureToCig', s)")
    knock(world, puppet)
    assert "graphics API" in puppet.stderr


def test_the_new_calls_that_use_memory_bring_it_back(world):
    puppet = with_spilled_block(world)
    for name in (
        "cuMemcpyWithAttributesAsync",
        "cuMemcpy3DWithAttributesAsync",
        "cuFabricCpyBatchAsync",
        "cuGraphNodeSetParams_v2",
        "cuMemGetLocationInfo",
    ):
        assert puppet(f"cu.{name}(block, block, 0, 0, 0)") == 0
        assert spilling.spilled(world, puppet) == 0, name
        assert spilling.spill(world, puppet) == 8 * MiB
    assert warnings(world, puppet) == []


def test_memory_that_the_new_calls_bind_stays_on_the_gpu(world):
    spilling.configure(world)
    puppet = spilling.program(world, "plain(4 * MiB)")
    for kind in ("cuMulticastBindMem_v2", "cuLogicalEndpointBindMem"):
        assert puppet(f"cu.mem_map(made := cu.mem_create(2 * MiB), 2 * MiB); cu.{kind}(1, 0, 2, made, 0, 0, 0)") == 0
    for kind in ("cuMulticastBindAddr_v2", "cuLogicalEndpointBindAddr"):
        assert puppet(f"cu.{kind}(1, 0, 2, mapped(2 * MiB), 2 * MiB, 0)") == 0
    assert spilling.spill(world, puppet) == 4 * MiB


def test_the_third_call_that_adds_a_node_is_limited(world):
    puppet = program(world, "graph = cu.get('cuGraphCreate', 0)", CUGATE_MEMORY_LIMIT="1GiB")
    code = """
        parameters = cu.pack("i12x4i72xPQQ128x", 10, 1, 0, cu.DEVICE, 0, 0, 0, size)
        cu.cuGraphAddNode_v3(ctypes.byref(ctypes.c_uint64()), graph, None, None, 0, parameters)
    """
    assert [puppet(code, size=size) for size in (2 * GiB, MiB)] == [OUT_OF_MEMORY, 0]


def test_a_green_context_makes_and_ends_the_primary_one_in_sight(world):
    puppet = program(world, "cu.call('cuInit', 0)", context=False, CUGATE_MEMORY_LIMIT="1GiB")
    active = "cu.get('cuDevicePrimaryCtxGetState', 0, ctypes.byref(ctypes.c_uint()), kind=ctypes.c_int, at=2)"
    assert puppet(f"cu.result(cu.get, 'cuGreenCtxCreate', 0, 0, 0), {active}") == (1, 0)
    # The second round fits only if the end of the first gave its bytes back.
    for _ in range(2):
        puppet("green = cu.get('cuGreenCtxCreate', 1, 0, 0); cu.call('cuCtxSetCurrent', green)")
        assert member(world, puppet) is not None
        assert puppet("try_alloc(768 * MiB)") == 0
        assert puppet(f"cu.call('cuGreenCtxDestroy', green); {active}") == 0


def test_looking_up_a_future_call_or_asking_a_future_question_changes_nothing(world):
    lookups = "[cu.proc_address(name, 14000) for name in ('cuMemcpySoon', 'cuStreamBeginCapture')], cu.cuLaunchSum"
    puppet = with_spilled_block(world, f"cu.context(); {lookups}; cu.call('cuDeviceGetColour')", CUGATE_STRICT=1)
    assert (warnings(world, puppet), puppet.stderr) == ([], "")


LINKED = f"ctypes.CDLL('{PROGRAMS}/liblinked_later.so')"


@pytest.mark.parametrize(
    ("before", "function"),
    [
        ("", "cu.cuMemcpySoon"),
        ("", "cu.wrap(cu.proc_address('cuMemcpySoon', 14000))"),
        ("", f"cu.wrap({LINKED}.copy)"),
        (f"early = {LINKED}", "cu.wrap(early.copy)"),
    ],
    ids=["dlsym", "cuGetProcAddress", "linked", "linked before cuInit"],
)
def test_a_future_call_finds_its_memory_and_it_moves_no_more(world, before, function):
    puppet = with_spilled_block(world, f"{before}\ncu.context()", context=False)
    assert puppet(f"[{function}(block, block + 4 * MiB, 4) for _ in range(2)]") == [0, 0]
    assert spilling.spilled(world, puppet) == 0
    assert puppet("cu.spin(1); cu.sync(); cu.read(block, 4) == copies[block][4 * MiB :][:4]")
    assert spilling.spill(world, puppet) == 0
    assert detach(world, puppet)["launches"] == 1
    [line] = puppet.stderr.splitlines()
    assert "cuMemcpySoon of a CUDA newer than" in line


def test_a_future_call_gets_all_its_arguments_and_fails_under_strict(world):
    code = "[cu.cuLaunchSum(*range(1, 8), ctypes.c_double(9000), ctypes.c_double(3)) for _ in range(2)]"
    assert program(world)(code) == [3140] * 2
    assert program(world, CUGATE_STRICT=1)(code) == [REFUSED] * 2
    disabled = program(world, CUGATE_STRICT=1, CUGATE_DISABLE=1)
    assert (disabled(code), disabled.stderr) == ([3140] * 2, "")


def test_a_future_version_of_a_capture_is_not_ruined(world):
    world.config(ONE_PERMIT)
    puppet = ready(world, CUGATE_MEMORY_LIMIT="1GiB")
    hold(world, ready(world))
    puppet("begin = cu.wrap(cu.proc_address('cuStreamBeginCapture', 14000)); begin(s, cu.GLOBAL); cu.spin(1, s)")
    assert puppet("len(cu.nodes(cu.get('cuStreamEndCapture', s, at=1)))") == 1
    assert puppet("cu.result(cu.alloc, 2 * GiB)") == OUT_OF_MEMORY
    assert "nothing is gated" in puppet.stderr


def test_after_that_a_spillable_block_is_still_freed(world):
    puppet = with_spilled_block(world)
    puppet("s = cu.stream(); cu.call('cuStreamBeginCapture_v3', s, cu.GLOBAL); cu.get('cuStreamEndCapture', s, at=1)")
    assert puppet("intact()")
    assert puppet("cu.free(block); [cu.free(cu.alloc(40 * MiB)) for _ in range(3)]; cu.mem_info()[0]") > 56 * MiB
