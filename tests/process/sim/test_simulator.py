"""The simulated driver: symbols, devices, contexts and the test controls."""

import subprocess

import pytest
from harness import BUILD, SIM, MiB, until

UUIDS = [f"GPU-51c0da0{gpu}-0000-4000-8000-00000000000{gpu}" for gpu in range(3)]


def start(world, **env):
    puppet = world.start(preload=False, **env)
    puppet("ctx = cu.context(); s, t = cu.stream(), cu.stream()")
    return puppet


def names(world):
    return [kernel.name for kernel in sorted(world.journal(), key=lambda kernel: kernel.end)]


def exports(library):
    listing = subprocess.run(["nm", "-D", "--defined-only", SIM / library], capture_output=True, text=True, check=True)
    return [line.split()[-1] for line in listing.stdout.splitlines()]


def test_the_libraries_export_their_own_calls_alone():
    assert {name[:2] for name in exports("libcuda.so.1")} == {"cu"}
    assert {name[:4] for name in exports("libnvidia-ml.so.1")} == {"nvml"}


def test_every_call_is_found_by_name_and_survives_null_arguments(world):
    symbols = [name for name in exports("libcuda.so.1") if not name.startswith("cuSim")]
    p = start(world)
    p(
        """
        bases = {name.partition("_")[0] for name in symbols}
        newest = cu.get("cuDriverGetVersion", kind=ctypes.c_int)
        address = lambda name: ctypes.cast(getattr(cu.library(), name), ctypes.c_void_p).value
        versions = (2000, 3020, 4000, 7000, 9020, 10000, 10010, 11000, 11030, 11040, 12000, 12020, 12030, newest)
        found = {cu.proc_address(base, v, flags) for base in bases for v in versions for flags in (0, 2)}
    """,
        symbols=symbols,
    )
    assert p("[name for name in symbols if address(name) not in found]") == []
    answers = p("{name: (cu.context(), getattr(cu, name)(*[0] * 16))[1] for name in symbols}")
    assert {answers[name] for name in ("cuMemAlloc_v2", "cuStreamCreate", "cuGraphCreate", "cuCtxGetCurrent")} == {1}


@pytest.mark.parametrize(
    ("name", "version", "flags", "symbol", "status"),
    [
        ("cuCtxCreate", 3020, 0, "cuCtxCreate_v2", 0),
        ("cuCtxCreate", 11040, 0, "cuCtxCreate_v3", 0),
        ("cuMemAlloc", 2000, 2, "cuMemAlloc", 0),
        ("cuLaunchKernel", 4000, 2, "cuLaunchKernel", 0),
        ("cuLaunchKernel", 7000, 2, "cuLaunchKernel_ptsz", 0),
        ("cuMemcpyHtoD", 12000, 2, "cuMemcpyHtoD_v2_ptds", 0),
        ("cuMemAlloc_v2", 12000, 0, None, 1),
        ("", 0, 0, None, 1),
        ("cuGraphLaunch", 9000, 0, None, 2),
        ("cuStreamQuery", 12000, 0, None, 1),
    ],
)
def test_a_version_and_a_flavour_choose_the_symbol_before_init(world, name, version, flags, symbol, status):
    p = world.start(preload=False, CUGATE_SIM_HIDE="cuEventQuery, cuStreamQuery")
    p(
        f'found = cu.get("cuGetProcAddress_v2", "{name}", {version}, {flags}, ctypes.byref(status := ctypes.c_int()), at=1)'
    )
    expected = p(f"ctypes.cast(cu.library().{symbol}, ctypes.c_void_p).value") if symbol else 0
    assert p("found, status.value") == (expected, status)


def test_the_real_runtime_resolves_its_symbols_and_stops(world):
    cache = (BUILD / "CMakeCache.txt").read_text().splitlines()
    (folder,) = [line.partition("=")[2] for line in cache if line.startswith("CUDAToolkit_LIBRARY_DIR:")]
    runtime = f"{folder}/libcudart.so"
    p = world.start(preload=False)
    assert p(f"ctypes.CDLL({runtime!r}).cudaGetDeviceCount(ctypes.byref(ctypes.c_int()))") != 0
    assert p('cu.calls("cuGetProcAddress")') > 300
    assert p.exit() == 0


def test_calls_need_init_a_context_and_the_process_that_initialised(world):
    p = world.start(preload=False)
    assert p("cu.result(cu.alloc, 1), cu.cuInit(1), cu.cuInit(0), cu.result(cu.alloc, 1)") == (3, 1, 0, 201)
    assert p('cu.get("cuGetErrorName", 201, kind=ctypes.c_char_p, at=1)') == b"CUDA_ERROR_INVALID_CONTEXT"
    p("cu.context()\nif not (child := os.fork()): os._exit(10 * cu.cuInit(0) + cu.result(cu.alloc, 1))")
    assert p("os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])") == 33


@pytest.mark.parametrize(("visible", "gpus"), [(None, [0, 1, 2]), ("2, 0", [2, 0]), (f"{UUIDS[1][:12]},9,0", [1])])
def test_visible_devices_renumber_cuda_but_not_nvml(world, visible, gpus):
    p = start(world, CUGATE_SIM_GPUS=3, CUDA_VISIBLE_DEVICES=visible)
    p('count = cu.get("cuDeviceGetCount", kind=ctypes.c_int); text = ctypes.c_char * 96')
    uuids = p('[bytes(cu.get("cuDeviceGetUuid", d, kind=ctypes.c_ubyte * 16)).hex() for d in range(count)]')
    assert uuids == [UUIDS[gpu][4:].replace("-", "") for gpu in gpus]
    assert (
        p('[cu.get("nvmlDeviceGetUUID", cu.nvml_device(d), 96, kind=text, at=1).decode() for d in range(3)]') == UUIDS
    )
    p('cu.launch("nothing"); cu.sync()')
    assert world.journal()[0].gpu == gpus[0]


def test_an_unusable_machine_fails_init_and_says_why(world):
    assert world.start(preload=False, CUDA_VISIBLE_DEVICES="")("cu.cuInit(0)") == 100
    for variable, value in (("CUGATE_SIM_MEMORY", "8GiB"), ("CUGATE_SIM_DIR", world.path / "no/such")):
        p = world.start(preload=False, **{variable: value})
        assert p("cu.cuInit(0)") == 304
        assert variable in p.stderr


def test_a_reset_keeps_the_primary_handle_and_ends_all_that_it_owned(world):
    p = start(world, CUGATE_SIM_CONTEXT=MiB)
    p("e = cu.record(s); cu.alloc(MiB); f = cu.function('nothing')")
    assert p("cu.nvml_memory()[2]") == 2 * MiB
    assert p("cu.cuDevicePrimaryCtxReset_v2(0), cu.result(cu.alloc, 1), cu.nvml_memory()[2]") == (0, 709, 0)
    assert p("cu.context() == ctx")
    assert p("cu.cuEventQuery(e), cu.cuStreamQuery(s), cu.result(cu.launch, f), cu.cuStreamQuery(99)") == (
        709,
        709,
        709,
        400,
    )
    p('cu.launch("nothing"); cu.sync()')
    assert names(world) == ["nothing"]


def test_created_contexts_stack_and_own_their_streams(world):
    p = start(world)
    p('made = cu.get("cuCtxCreate_v3", None, 0, 0, 0); e = cu.event()')
    assert p('cu.get("cuCtxGetCurrent") == made, cu.get("cuStreamGetCtx", s, at=1) == ctx') == (True, True)
    assert p("cu.cuEventRecord(e, s), cu.cuCtxDestroy_v2(ctx), cu.cuCtxDestroy_v2(made)") == (400, 201, 0)
    assert p('cu.get("cuCtxGetCurrent") == ctx, cu.cuCtxPushCurrent_v2(made)') == (True, 201)


def test_a_call_fails_when_told_and_is_counted(world):
    p = start(world, CUGATE_SIM_FAIL="cuMemAlloc:2:2:2, nvmlDeviceGetMemoryInfo:15")
    assert p("[cu.result(cu.alloc, 1) for _ in range(4)], cu.result(cu.nvml_memory)") == ([0, 2, 2, 0], 15)
    assert p('cu.fail("cuMemAlloc_v2:999"); cu.result(cu.alloc, 1)') == 999
    assert p('cu.cuSimFail("cuMemAlloc"), cu.result(cu.alloc, 1)') == (1, 999)
    assert p('cu.fail(); cu.result(cu.alloc, 1), cu.calls("cuMemAlloc")') == (0, 7)


def test_a_stalled_call_holds_up_no_other_and_can_be_released(world):
    p = start(world, CUGATE_SIM_STALL="cuMemAlloc:1000000")
    stalled = p.begin("cu.context(); cu.alloc(1)", thread="other")
    until(lambda: p('cu.calls("cuMemAlloc")'))
    p('cu.launch("nothing"); cu.sync()')
    assert not stalled.done()
    p("cu.stall()")
    assert stalled.result() != 0
