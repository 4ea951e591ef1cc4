"""`trace = true`, on a simulated CUPTI that the tests feed with kernels."""

import time
from pathlib import Path

import pytest
from gating import PROGRAMS
from harness import SIM, until
from tracing import CUPTI, FEED


def traced(world, before="", **env):
    world.config("[defaults]\ntrace = true")
    puppet = world.start(LD_LIBRARY_PATH=f"{CUPTI.parent}:{SIM}", **env)
    puppet(before or "None")
    puppet("cu.context()")
    puppet(FEED)
    return puppet


def finish(puppet):
    puppet.exit(0)
    assert puppet.wait() == 0


def total(records, key="count"):
    return sum(record[key] for record in records)


def test_cupti_is_not_loaded_unless_asked_for(world):
    puppet = world.start(LD_LIBRARY_PATH=f"{CUPTI.parent}:{SIM}")
    puppet("cu.context(); cu.spin(1); cu.sync()")
    assert "cupti" not in Path(f"/proc/{puppet.pid}/maps").read_text().replace(str(world.path), "")
    puppet(FEED)
    assert puppet("subscribe()") == 0


def test_kernels_are_summed_by_name_and_shape(world):
    puppet = traced(world, CUGATE_SIM_GPUS=2)
    began = time.time()
    puppet("""
ran("_Z4gemmIfEvPT_", 2000, 5000, grid=(64, 2, 1), block=(256, 1, 1), registers=128, static=1024, dynamic=2048)
ran("_Z4gemmIfEvPT_", 7000000, grid=(4, 1, 1), block=(16, 3, 1))
ran("elsewhere", device=1)
""")
    ended = time.time()
    finish(puppet)
    gemm = world.logs("kernel", kernel="gemm<float>(float*)")
    assert (total(gemm), total(gemm, "total_us")) == (5001, 17000)
    longest = max(gemm, key=lambda record: record["longest_us"])
    assert longest["longest_us"] == 7000
    assert began - 1 < longest["longest_ts"] / 1e6 < ended + 1
    large = [shape for record in gemm for shape in record["shapes"] if shape["grid"] == "64x2x1"]
    assert total(large) == 5000
    expected = {"block": "256x1x1", "registers": 128, "shared": 3072}
    assert (expected | {"occupancy": 0.25, "resident": 2, "limited_by": "registers"}).items() <= large[0].items()
    [elsewhere] = world.logs("kernel", kernel="elsewhere")
    assert elsewhere["gpu"] != gemm[0]["gpu"] == world.logs("join")[0]["gpu"]
    assert puppet.stderr == ""


def test_kernels_are_logged_while_the_program_runs(world):
    traced(world)('ran("early")')
    until(lambda: world.logs("kernel", kernel="early"))


def test_exit_collects_what_lies_beside_an_unfinished_kernel(world):
    puppet = traced(world)
    puppet('ran("running", ns=0); ran("done")')
    finish(puppet)
    assert [record["kernel"] for record in world.logs("kernel")] == ["done"]


def test_the_copy_that_the_program_loaded_is_used(world):
    world.config("[defaults]\ntrace = true")
    puppet = world.start()
    puppet(FEED)
    puppet("cu.context()")
    assert until(lambda: world.logs("trace"))[0]["library"] == str(CUPTI)


def test_a_profiler_that_came_first_keeps_cupti(world):
    puppet = traced(world, before=FEED + "subscribe()")
    puppet("cu.spin(1); cu.sync()")
    finish(puppet)
    [warning] = world.logs("warning")
    assert "CUPTI takes one client" in warning["message"]
    assert puppet.stderr == f"cugate: {warning['message']}\n"
    assert world.logs("detach")[0]["launches"] == 1


def test_a_profiler_that_subscribes_later_gets_cupti(world):
    puppet = traced(world)
    assert puppet('ran("before"); subscribe()') == 0
    finish(puppet)
    assert total(world.logs("kernel")) == 1
    assert "not traced from here on" in puppet.stderr


@pytest.mark.parametrize("loaded", ["before cuInit", "after"])
def test_a_linked_profiler_that_never_subscribes_gets_only_its_own_buffers(world, loaded):
    load = f"profiler = ctypes.CDLL('{PROGRAMS}/liblinked_profiler.so')"
    puppet = traced(world, before=load if loaded != "after" else "")
    puppet(f"{load}; ran('before', times=3); ran('unfinished', ns=0)")
    assert puppet("profiler.profile()") == 0
    puppet("ran('after'); cupti.cuptiActivityFlushAll(1)")
    assert puppet("[ctypes.c_int.in_dll(profiler, f'{whose}_buffers').value for whose in ('own', 'foreign')]") == [1, 0]
    # A flush at exit would call a profiler that may be gone by then, and here it would stall.
    puppet("cupti.cuptiSimStall(); cu.fail('cuLaunchKernel:701'); cu.result(cu.spin, 1)")
    finish(puppet)
    assert [(record["kernel"], record["count"]) for record in world.logs("kernel")] == [("before", 3)]
    assert total(world.logs("failed_launch")) == 1
    [warning] = world.logs("warning")
    assert "cuptiActivityRegisterCallbacks" in warning["message"]
    assert puppet.stderr == f"cugate: {warning['message']}\n"


def test_a_refusal_is_named_and_leaves_cupti_free(world):
    puppet = traced(world, CUGATE_SIM_CUPTI_REFUSE=1, CUGATE_STRICT=1)
    assert "CUPTI_ERROR_INSUFFICIENT_PRIVILEGES" in puppet.stderr
    assert puppet("subscribe()") == 0


def test_a_missing_or_unsuitable_cupti_leaves_the_gate_working(world):
    world.config("[defaults]\ntrace = true")
    puppet = world.start(CUGATE_STRICT=1)
    puppet("cu.context(); cu.spin(1); cu.sync()")
    finish(puppet)
    assert puppet.stderr.startswith("cugate: kernels are not traced: ")
    assert world.logs("detach")[0]["launches"] == 1


def test_a_stuck_cupti_holds_up_neither_launches_nor_exit(world):
    puppet = traced(world)
    puppet('cupti.cuptiSimStall(); ran("many", times=5000); cu.spin(1); cu.sync()')
    finish(puppet)
    assert total(world.logs("kernel")) > 0
    assert "missing from the trace" in world.logs("warning")[0]["message"]
    assert world.logs("detach")


def test_dropped_records_are_counted(world):
    puppet = traced(world)
    puppet("cupti.cuptiSimDrop(ctypes.c_size_t(7))")
    finish(puppet)
    assert world.logs("warning")[0]["message"].startswith("7 kernels are missing")


def test_a_forked_child_leaves_the_trace_to_its_parent(world):
    puppet = traced(world)
    puppet('ran("once"); child = os.fork()\nif child == 0: ctypes.CDLL(None).exit(0)')
    assert puppet("os.waitpid(child, 0)[1]") == 0
    finish(puppet)
    assert total(world.logs("kernel")) == 1
    assert not world.logs("warning")


@pytest.mark.parametrize("via", ["cuLaunchKernel", "cuLaunchKernelEx"])
def test_failed_launches_are_counted(world, via):
    puppet = traced(world)
    puppet(f"cu.fail('{via}:701')")
    assert puppet(f"[cu.result(cu.spin, 1, via='{via}') for _ in range(3)]") == [701] * 3
    finish(puppet)
    failures = world.logs("failed_launch", kernel="spin", error="CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES", grid="1x1x1")
    assert total(failures) == 3
