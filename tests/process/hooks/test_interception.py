"""Every way into the driver ends in the gate, and gives the program what the driver would."""

import json
import re
import subprocess

import pytest
from gating import ONE_PERMIT, PROGRAMS, detach, hold, reach, ready
from harness import ARM, EMULATED, PRELOAD, ROOT, SIM, until

TABLE = (ROOT / "shim/hooks/table.def").read_text()
KERNEL_CALLS = ["cuLaunchKernel", "cuLaunchKernelEx", "cuLaunchCooperativeKernel"]
LAUNCHES = {
    **{
        f"{call}{flavour} on {stream}": f"cu.launch('k', stream={stream}, via='{call}{flavour}')"
        for call in KERNEL_CALLS
        for flavour in ("", "_ptsz")
        for stream in ("0", "s")
    },
    "cuGraphLaunch": "cu.call('cuGraphLaunch', executable, 0)",
    "cuGraphLaunch_ptsz": "cu.call('cuGraphLaunch_ptsz', executable, 0)",
    "cuLaunch": "cu.call('cuLaunch', k)",
    "cuLaunchGrid": "cu.call('cuLaunchGrid', k, 1, 1)",
    "cuLaunchGridAsync": "cu.call('cuLaunchGridAsync', k, 1, 1, s)",
    "multi-device": "cu.call('cuLaunchCooperativeKernelMultiDevice', cu.pack('P7IPP', k, *[1] * 6, 0, s, 0), 1, 0)",
    "cuGetProcAddress": "cu.wrap(cu.get('cuGetProcAddress', 'cuLaunchKernel', 11030, 0, at=1))(*plain)",
    "cuGetProcAddress_v2": "cu.wrap(cu.proc_address('cuLaunchKernel', flags=2))(*plain)",
    "cuGetProcAddress from itself": """
        found = ctypes.c_uint64()
        cu.wrap(cu.proc_address("cuGetProcAddress"))("cuLaunchKernel", ctypes.byref(found), 12000, 0, None)
        cu.wrap(found.value)(*plain)
    """,
    "RTLD_DEFAULT": "ctypes.CDLL('libcuda.so.1', ctypes.RTLD_GLOBAL); cu.wrap(ctypes.CDLL(None).cuLaunchKernel)(*plain)",
}


def test_every_launch_call_waits_at_the_gate(world):
    world.config(ONE_PERMIT)
    holder, puppet = ready(world), ready(world)
    puppet("""
        k = cu.function("k"); plain = (k, 1, 1, 1, 1, 1, 1, 0, 0, None, None)
        with cu.capture(s) as captured:
            cu.launch(k, stream=s)
        executable = cu.instantiate(captured.graph)
    """)
    for count, (name, code) in enumerate(LAUNCHES.items()):
        release = hold(world, holder)
        launched = puppet.begin(code)
        reach(world, puppet, "waiting")
        assert len(world.journal(name="k")) == count, name
        release.set()
        launched.result()
        puppet("cu.sync()")
    assert detach(world, puppet)["launches"] == len(world.journal(name="k")) == len(LAUNCHES)


@pytest.mark.parametrize("call", KERNEL_CALLS)
def test_a_lone_programs_launch_holds_the_permit_against_a_newcomer(world, call):
    world.config(ONE_PERMIT)
    holder, release = ready(world), world.word()
    holder(f"cu.spin(10, s); cu.sync(); cu.await_({release}, s, via='{call}')")  # a stream's first takes the long way
    newcomer = ready(world)
    newcomer.begin("cu.spin(10, s); cu.sync()")
    reach(world, newcomer, "waiting")
    release.set()
    newcomer("None")
    assert [kernel.name for kernel in world.journal()] == ["spin", "await", "spin"]
    assert detach(world, holder)["launches"] == 2


def test_the_per_thread_stream_holds_the_permit_until_its_kernel_ends(world):
    world.config(ONE_PERMIT)
    holder, other, release = ready(world), ready(world), world.word()
    holder(f"cu.await_({release}, via='cuLaunchKernel_ptsz')")
    other.begin("cu.spin(10, s); cu.sync()")
    reach(world, other, "waiting")
    release.set()
    other("None")
    assert [kernel.name for kernel in world.journal()] == ["await", "spin"]


@pytest.mark.skipif(EMULATED, reason="strace would see the system calls of qemu")
def test_linked_calls_are_gated_without_an_allocation_or_a_system_call(world):
    trace = world.path / "trace"
    result = world.run(
        "strace", "-o", trace, "-E", f"LD_PRELOAD={PRELOAD}", PROGRAMS / "linked", CUGATE_SIM_JOURNAL=None
    )
    plain = json.loads(world.run(PROGRAMS / "linked", CUGATE_SIM_JOURNAL=None).stdout)
    figures = json.loads(result.stdout)
    assert world.logs("detach")[0]["launches"] == 22000
    assert figures["kept_errno"]
    # The simulated driver grows its queue, and sleeps when that is full: both are rare beside one for each launch.
    assert figures["allocations"] <= plain["allocations"] + 20
    assert len(trace.read_text().split('"/begin"')[1].split('"/end"')[0].splitlines()) < 1000


@pytest.mark.parametrize("runtime", ["cudart", "cudart_static"])
def test_the_real_runtime_resolves_its_symbols_through_cugate(world, runtime):
    plain, gated = (world.run(PROGRAMS / f"with_{runtime}", preload=preload) for preload in (False, True))
    assert (gated.returncode, gated.stdout, gated.stderr) == (0, plain.stdout, "")
    assert int(gated.stdout.split()[1]) > 300
    assert len(world.logs("attach")) == 1


def test_the_table_classifies_every_launch_and_allocation_in_cuda_h():
    includes = [f"-I{path}" for path in (PROGRAMS / "cuda_include_dirs").read_text().split(";")]
    command = ["cc", "-E", "-D__CUDA_API_VERSION_INTERNAL", *includes, "-include", "cuda.h", "-xc", "/dev/null"]
    declared = set(re.findall(r"CUresult\s+(cu\w+)\s*\(", subprocess.check_output(command, text=True)))
    kinds = r"cu(\w*Launch|Mem(Host)?Alloc|MemFree|MemCreate|MemRelease|\w*Array(3D)?(Create|Destroy)|\w*StreamCreate)"
    wanted = {name for name in declared if re.match(kinds, name)}
    assert {"cuLaunchKernelEx_ptsz", "cuMemAllocAsync"} <= wanted
    rows = re.findall(r"^(?:HOOK|ENTRY|PASS)(_PT..)?\((\w+)", TABLE, re.MULTILINE)
    assert wanted - {name + suffix for twin, name in rows for suffix in ("", twin.lower())} == set()


def test_the_memory_calls_start_with_instructions_that_ucx_can_move(world):
    code = "[ctypes.string_at(ctypes.cast(cu.library()[name], ctypes.c_void_p), size) for name in names]"
    names = ["cuMemAlloc_v2", "cuMemAllocAsync", "cuMemFree_v2", "cuMemMap", "cuMemUnmap"]
    start = b"\x10\0\x80\xd2" * 4 if ARM else b"\xb8\0\0\0\0" * 3  # mov x16, 0 or mov $0, %eax
    assert set(world.start()(code, names=names, size=len(start))) == {start}


def test_a_program_gets_the_version_that_the_driver_chose(world):
    requests = [
        (name, version, flags)
        for name in ("cuCtxCreate", "cuLaunchKernel", "cuStreamBeginCapture", "cuGraphInstantiate", "cuMemcpyHtoD")
        for version in (3020, 10000, 10010, 11040, 12000)
        for flags in (0, 2)
    ]
    # Names each answer by the exported symbol that has its address.
    code = """
        def symbol(request):
            address = ctypes.c_uint64()
            code = cu.cuGetProcAddress_v2(request[0], ctypes.byref(address), *request[1:], None)
            names = (request[0] + v + f for v in ("", "_v2", "_v3", "_v4", "WithFlags") for f in ("", "_ptsz", "_ptds"))
            found = {ctypes.cast(getattr(cu.library(), name, None), ctypes.c_void_p).value: name for name in names}
            return code, address.value and found[address.value]
        [symbol(request) for request in requests]
    """
    plain, gated = (world.start(preload=preload)(code, requests=requests) for preload in (False, True))
    assert gated == plain
    assert {(0, "cuCtxCreate_v2"), (0, "cuCtxCreate_v3"), (0, "cuStreamBeginCapture_ptsz")} <= set(gated)


def test_a_symbol_that_the_driver_lacks_stays_missing(world):
    assert "HOOK(cuGreenCtxDestroy," in TABLE
    code = """
        cu.context(); ctypes.CDLL("libcuda.so.1", ctypes.RTLD_GLOBAL)
        address = ctypes.c_uint64()
        (hasattr(cu.library(), "cuGreenCtxDestroy"), hasattr(ctypes.CDLL(None), "cuGreenCtxDestroy"),
         cu.cuGetProcAddress_v2("cuLaunchKernelEx", ctypes.byref(address), 12000, 0, None), address.value)
    """
    plain, gated = (world.start(preload=p, CUGATE_SIM_HIDE="cuLaunchKernelEx")(code) for p in (False, True))
    assert gated == plain
    assert (gated[0], gated[1], gated[3]) == (False, False, 0)


def test_bad_arguments_get_the_drivers_answer(world):
    ready(world, CUGATE_PRIORITY="100")
    calls = """[
        cu.cuInit(7), cu.cuGetProcAddress_v2("cuInit", None, 12000, 0, None), cu.cuGetProcAddress_v2(None, out, 0, 0, None),
        cu.cuDevicePrimaryCtxRetain(None, 0), cu.cuDevicePrimaryCtxRetain(out, 9), cu.cuDevicePrimaryCtxRetain(out, -1),
        cu.cuCtxCreate_v2(None, 0, 0), cu.cuCtxDestroy_v2(None), cu.cuDevicePrimaryCtxReset_v2(70),
        cu.cuStreamCreate(None, 0), cu.cuStreamCreate(out, 99), cu.cuStreamCreateWithPriority(None, 0, 0),
        cu.cuStreamDestroy_v2(None), cu.cuStreamBeginCapture_v2(None, 0), cu.cuStreamEndCapture(None, out),
        cu.cuLaunchKernel(None, 1, 1, 1, 1, 1, 1, 0, None, None, None), cu.cuLaunchKernelEx(None, None, None, None),
        cu.cuLaunchKernel(k, 0, 1, 1, 1, 1, 1, 0, None, None, None), cu.cuLaunchKernel(k, *[1] * 6, 0, dead, None, None),
        cu.cuLaunchCooperativeKernelMultiDevice(None, 1, 0), cu.cuGraphLaunch(None, None), cu.cuGraphExecDestroy(None),
        cu.cuGraphInstantiateWithFlags(None, None, 0), cu.cuGraphExecUpdate_v2(None, None, None), cu.cuModuleUnload(None),
    ]"""

    def answers(preload):
        puppet = world.start(preload=preload, CUGATE_PRIORITY="high")
        puppet("out = ctypes.byref(ctypes.c_uint64()); k = dead = None")
        found = [puppet(calls)]
        puppet("cu.call('cuInit', 0)")
        found.append(puppet(calls))
        puppet("cu.context(); k = cu.function('k'); dead = cu.stream(); cu.call('cuStreamDestroy_v2', dead)")
        return [*found, puppet(calls)], puppet.exit(), puppet.stderr

    assert answers(True) == answers(False)
    assert not world.logs("warning")


def test_other_lookups_give_the_same_answers(world):
    names = ["defined_twice", "malloc", "cudnnCreate", "curl_easy_init", "cuLaunchKernel", "missing"]
    code = f"""
        find = ctypes.CDLL("{PROGRAMS}/liblookups.so").find; find.restype = ctypes.c_char_p
        everywhere = ctypes.CDLL(None)
        [find(name.encode(), next) for name in {names} for next in (0, 1)], everywhere.cudnnCreate(), everywhere.curl_easy_init()
    """
    libraries = f"{PROGRAMS}/liblookups.so {PROGRAMS}/liblookups_too.so"
    interposer = PROGRAMS / "libinterposer.so"
    expected = world.start(preload=False, LD_PRELOAD=libraries)(code)
    assert expected[0][1].endswith(b"liblookups_too.so")
    for order in (PRELOAD, f"{PRELOAD} {interposer}", f"{interposer} {PRELOAD}"):
        puppet = world.start(LD_PRELOAD=f"{order} {libraries}")
        assert puppet(code) == expected, order
        assert order == PRELOAD or puppet("everywhere.only_by_the_interposer()") == 44
        puppet("cu.context(); cu.spin(10)")
        assert detach(world, puppet)["launches"] == 1


@pytest.mark.parametrize("first", ["cu.library().cuGetProcAddress_v2", "cu.context(); cu.spin(10); cu.sync()"])
def test_under_nsight_compute_the_program_runs_unmanaged_after_one_line(world, first):
    puppet = world.start(LD_PRELOAD=f"{PROGRAMS}/libprofiler.so {PRELOAD}")
    puppet(f"{first}; None")
    assert puppet.exit() == 0
    (line,) = puppet.stderr.splitlines()
    assert "Nsight Compute" in line and "unmanaged" in line
    assert world.logs() == []


def test_a_profiler_that_looks_up_the_drivers_functions_is_not_called_back(world):
    puppet = world.start(LD_PRELOAD=f"{PRELOAD} {PROGRAMS}/libprofiler.so")
    assert puppet("cu.library().cuStreamQuery, cu.library().cuMemAlloc_v2; cu.calls('cuDriverGetVersion')") == 0


def test_a_library_that_defines_dlopen_keeps_its_own(world):
    puppet = world.start(LD_PRELOAD=f"{PRELOAD} {PROGRAMS}/libprofiler.so")
    assert puppet("find = ctypes.CDLL(None).file_of_own_dlopen; find.restype = ctypes.c_char_p; find()").endswith(
        b"/libprofiler.so"
    )


def test_the_library_and_the_driver_work_from_any_path(world):
    (renamed := world.path / "renamed.so").write_bytes(PRELOAD.read_bytes())
    (driver := world.path / "libcuda.so.580.1").write_bytes((SIM / "libcuda.so.1").read_bytes())
    puppet = world.start(LD_PRELOAD=renamed, LD_LIBRARY_PATH=None)
    puppet(f"cu._libraries['libcuda.so.1'] = ctypes.CDLL('{driver}'); cu.context(); cu.spin(10)")
    assert until(lambda: world.logs("attach"))
    assert detach(world, puppet)["launches"] == 1
