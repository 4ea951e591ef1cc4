"""One process's memory goes to the host and comes back, whichever allocator it came from."""

import re
import subprocess

import pytest
from gating import PROGRAMS, hold
from harness import EMULATED, ROOT, until
from memory import NO_ROUNDS, OUT_OF_MEMORY, evict, record, status, warnings
from spilling import CAPACITY, MiB, configure, program, spill, spilled, warning

INVALID_VALUE, NOT_SUPPORTED = 1, 801
RESERVED, USED, USED_HIGH = 5, 7, 8  # of a pool

reads_advice = pytest.mark.skipif(EMULATED, reason="on_host() goes by advice that qemu does not pass to the kernel")


@pytest.fixture(autouse=True)
def _spilling(world):
    configure(world)


@pytest.mark.parametrize("allocator", ["plain", "pitched", "ordered", "pooled", "mapped"])
def test_memory_leaves_and_returns_at_its_address(world, allocator):
    puppet, onlooker = program(world, f"{allocator}(8 * MiB)"), program(world, preload=False)
    for _ in range(2):
        assert onlooker("cu.mem_info()[0]") == CAPACITY - 8 * MiB
        assert spill(world, puppet) == spill(world, puppet) == 8 * MiB
        assert (onlooker("cu.mem_info()[0]"), status(world, puppet)["memory"]) == (CAPACITY, 0)
        assert puppet("intact()")
        assert spilled(world, puppet) == 0
    assert warnings(world, puppet) == []
    for event in ("spill", "restore"):
        assert [each["bytes"] for each in world.logs(event)] == [8 * MiB] * 2
    assert [each["freed"] for each in world.logs("evict", evictor="spill")] == [8 * MiB] * 2


def test_every_kind_of_use_restores(world):
    puppet = program(world, "p = cu.alloc(4 * MiB); s = cu.stream()")
    puppet("with cu.capture(s) as captured: cu.add(p, 1, 100, s)\ngraph = cu.instantiate(captured.graph)")
    for use, value in [
        ("cu.call('cuMemsetD32_v2', p, 5, 1)", 5),
        ("cu.add(p, 1, 2, s)", 7),
        ("cu.launch_graph(graph, s)", 107),
        ("cu.call('cuStreamWriteValue32_v2', s, p + 4, 9, 0)", 107),
        ("cu.call('cuMemcpyAsync_ptsz', p, p + 4, 4, s)", 9),
    ]:
        assert spill(world, puppet) == 4 * MiB
        puppet(f"{use}; cu.sync()")
        assert spilled(world, puppet) == 0, use
        assert puppet("cu.read_words(p, 1)") == [value]


def test_the_table_holds_every_copy_and_fill_in_cuda_h():
    includes = [f"-I{path}" for path in (PROGRAMS / "cuda_include_dirs").read_text().split(";")]
    command = ["cc", "-E", "-D__CUDA_API_VERSION_INTERNAL", *includes, "-include", "cuda.h", "-xc", "/dev/null"]
    kinds = r"cu(?:Mem(?:cpy|set)|Stream(?:WaitValue|WriteValue|BatchMemOp)|Launch(?!Host)|GraphLaunch)\w*"
    wanted = set(re.findall(rf"CUresult\s+({kinds})\s*\(", subprocess.check_output(command, text=True)))
    table = "".join(file.read_text() for file in (ROOT / "shim/hooks").glob("*.def"))
    assert {"cuMemcpyHtoDAsync_v2_ptsz", "cuLaunchKernel"} <= wanted
    rows = re.findall(r"^(?:PASS\(|HOOK(_PT..)?\((?=\w+, touch))(\w+)", table, re.MULTILINE)
    assert wanted - {name + suffix for twin, name in rows for suffix in ("", twin.lower())} == set()


def test_without_the_evictor_the_driver_allocates(world):
    configure(world, evict='"pools"')
    puppet = program(world, "p = plain(8 * MiB); ordered(8 * MiB)")
    assert puppet("cu.calls('cuMemCreate')") == spill(world, puppet) == status(world, puppet)["immovable"] == 0
    assert puppet("cu.cuIpcGetMemHandle(cu.pack('64x'), p)") == 0


def test_what_cannot_move_stays_and_is_shown(world):
    puppet = program(world, "small = [plain(MiB // 4) for _ in range(8)]; plain(6 * MiB)")
    until(lambda: [status(world, puppet)[key] for key in ("spillable", "immovable")] == [6 * MiB, 2 * MiB])
    assert spill(world, puppet) == 6 * MiB
    assert status(world, puppet)["memory"] == 2 * MiB
    assert re.search(r"SPILLED +IMMOVABLE", world.cugate("status", "--memory").stdout)


def test_a_spilled_block_is_freed_where_it_is(world):
    puppet = program(world, "p = plain(8 * MiB); q = mapped(4 * MiB); r = ordered(4 * MiB)")
    assert spill(world, puppet) == 16 * MiB
    puppet("cu.free(p); cu.call('cuMemUnmap', q, 4 * MiB); cu.call('cuMemFreeAsync', r, 0)")
    until(lambda: puppet("live_handles(), on_host()") == (0, 0))
    until(lambda: (spilled(world, puppet), status(world, puppet)["memory"]) == (0, 0))
    assert puppet("cu.cuMemFree_v2(p)") == INVALID_VALUE
    assert warnings(world, puppet) == world.logs("restore") == []


@reads_advice
def test_host_memory_is_ordinary_and_is_given_back_after_a_restore(world):
    puppet = program(world, "plain(8 * MiB)")
    spill(world, puppet)
    # `cuda-checkpoint` cannot restore a handle on the host.
    assert puppet("on_host(), live_handles()") == (8 * MiB, 0)
    assert puppet("intact()")
    until(lambda: puppet("on_host(), cu.calls('cuMemHostUnregister')") == (0, 4))


@reads_advice
def test_host_memory_is_not_released_behind_a_kernel_that_waits_for_the_host(world):
    configure(world, tables=f'[gate]\nmax_wait = "100ms"\n{NO_ROUNDS}')
    puppet, neighbour = program(world, "plain(8 * MiB); s = cu.stream()"), program(world)
    spill(world, puppet)
    release = hold(world, puppet)
    polls = puppet("cu.calls('cuEventQuery')")
    neighbour.exit()
    # A halt polls the kernel, far more often than the gate does.
    until(lambda: puppet("cu.calls('cuEventQuery')") > polls + 3000)
    assert puppet("cu.calls('cuMemHostUnregister'), on_host()") == (0, 8 * MiB)
    puppet(f"cu.signal({release}, cu.stream()); cu.sync()")


@pytest.mark.parametrize("kind", ["cu.alloc(40 * MiB)", "cu.mem_map(cu.mem_create(40 * MiB), 40 * MiB)"])
@reads_advice
def test_zeros_go_first_are_not_copied_and_take_no_host_memory(world, kind):
    puppet = program(world, f"p = {kind}; stamp(p, 6 * MiB); stamp(p + 40 * MiB - 1, 1)")
    puppet("copies[p + 6 * MiB] = bytes(34 * MiB - 1)")
    neighbour = program(world, "q = cu.alloc(40 * MiB)")
    first = record(world, "spill")
    assert 16 * MiB <= first["bytes"] == first["zeros"] <= 22 * MiB
    assert puppet("on_host(), cu.calls('cuMemcpyAsync')") == (0, 0)
    assert spill(world, puppet) == 40 * MiB and puppet("on_host()") == 8 * MiB
    neighbour("cu.free(q)")
    assert puppet("intact(), cu.calls('cuMemsetD32Async')") == (True, 16)
    # What was empty has been written to, and the reverse.
    puppet("stamp(p + 6 * MiB, 34 * MiB - 1); copies[p] = bytes(6 * MiB); cu.write(p, copies[p])")
    assert spill(world, puppet) == 40 * MiB and puppet("intact()")
    until(lambda: [each["zeros"] // MiB for each in world.logs("restore")] == [32, 6])


@pytest.mark.parametrize("broken", ["cuModuleLoadData:222:1:1", "cuLaunchKernelEx:999"])
def test_without_the_scan_zeros_are_copied(world, broken):
    puppet = program(world, "plain(4 * MiB); copies[cu.alloc(4 * MiB)] = bytes(4 * MiB)", CUGATE_SIM_FAIL=broken)
    puppet("cu.fail('cuModuleLoadData:222')") if "Module" in broken else None
    assert spill(world, puppet) == 8 * MiB and puppet("intact()")
    assert record(world, "spill")["zeros"] == 0


def test_a_large_handle_behaves_as_one(world):
    setup = """
size, out = 34 * MiB, ctypes.byref(ctypes.c_uint64())
h = cu.mem_create(size); p, q = stamp(cu.mem_map(h, size), size), cu.get("cuMemAddressReserve", size, 0, 0, 0)
"""
    calls = """(
        cu.cuMemMap(q, 2 * MiB, 0, h, 0), cu.cuMemMap(q, size, 2 * MiB, h, 0), cu.cuMemMap(q + 2 * MiB, size, 0, h, 0),
        cu.cuMemMap(p, size, 0, h, 0), cu.cuMemUnmap(p, 2 * MiB), cu.cuMemUnmap(p + 2 * MiB, size - 2 * MiB),
        cu.get("cuMemRetainAllocationHandle", p + 9 * MiB) == h, attribute(p + 9 * MiB, 11) - p, attribute(p + 9 * MiB, 12),
        cu.get("cuMemGetAddressRange_v2", extent := ctypes.pointer(ctypes.c_uint64()), p + 9 * MiB) - p, extent[0],
        cu.read(cu.mem_map(h, size, q), size) == copies[p], cu.cuMemUnmap(q, size), intact(),
    )"""
    control = program(world, setup, preload=False)
    expected = control(calls)
    control.exit()
    puppet = program(world, setup)
    assert puppet(calls) == expected
    assert spill(world, puppet) == 34 * MiB
    assert puppet(calls) == expected


def test_a_large_handle_is_made_whole_to_be_exported(world):
    world.env["CUGATE_SIM_MEMORY"] = str(80 * MiB)
    puppet = program(
        world, "size = 34 * MiB; h = cu.mem_create(size, shareable=True); p = stamp(cu.mem_map(h, size), size)"
    )
    export = "cu.cuMemExportToShareableHandle(ctypes.byref(fd := ctypes.c_int()), h, 1, 0)"
    assert spill(world, puppet) == 34 * MiB
    ballast = program(world, "cu.alloc(20 * MiB)", preload=False)
    assert puppet(f"{export}, intact()") == (OUT_OF_MEMORY, True)
    assert warning(world, "made whole")
    ballast.exit()
    assert puppet(f"{export}, intact()") == (0, True)
    assert puppet("cu.mem_info()[0]") == 46 * MiB
    puppet("q = cu.mem_map(cu.get('cuMemImportFromShareableHandle', fd.value, 1), size); stamp(p + MiB, 4)")
    assert puppet("cu.read(q, size) == cu.read(p, size)")
    assert spill(world, puppet) == 0


@pytest.mark.parametrize("room", [True, False])
def test_a_large_handle_never_changes_its_memory_once_a_device_has_that(world, room):
    world.env["CUGATE_SIM_MEMORY"] = str(80 * MiB)
    ballast = program(world, "" if room else "cu.alloc(20 * MiB)", preload=False)
    puppet = program(world, "h = cu.mem_create(34 * MiB, shareable=True); p = stamp(cu.mem_map(h, 34 * MiB), 34 * MiB)")
    puppet("cu.cuPointerSetAttribute(ctypes.byref(ctypes.c_uint(1)), 6, p); before = cu.calls('cuMemUnmap')")
    ballast.exit()
    export = "cu.cuMemExportToShareableHandle(ctypes.byref(ctypes.c_int()), h, 1, 0)"
    assert puppet(f"{export}, cu.calls('cuMemUnmap') - before, intact()") == (0 if room else NOT_SUPPORTED, 0, True)


@pytest.mark.parametrize("call", ["attribute(p, 2)", "cu.mem_map(h, 8 * MiB)"])
def test_a_call_that_the_host_has_no_room_for_brings_the_memory_back(world, call):
    configure(world, 'spill_limit = "8MiB"')
    puppet = program(world, "p = cu.alloc(8 * MiB); h = cu.mem_create(8 * MiB); stamp(cu.mem_map(h, 8 * MiB), 8 * MiB)")
    assert spill(world, puppet) == 16 * MiB
    assert puppet(call) and spilled(world, puppet) == 0 and puppet("intact()")


def test_memory_on_another_gpu_comes_back_too_and_is_not_mapped_on_the_host(world):
    puppet = program(world, "plain(4 * MiB); cu.context(1); plain(4 * MiB)", CUGATE_SIM_GPUS=2)
    evict(world, puppet)
    until(lambda: len(world.logs("spill")) == 2)
    assert puppet("before = cu.calls('cuMemCreate'); cu.launch('nothing'); cu.calls('cuMemCreate') - before") == 4
    until(lambda: len(world.logs("restore")) == 2)


def test_freeing_waits_for_the_work_that_uses_the_block(world):
    puppet, go = program(world, "p = cu.alloc(4 * MiB); s = cu.stream()"), world.word()
    puppet(f"cu.await_({go}, s); cu.add(p, 1, 1, s); before = cu.calls('cuCtxSynchronize')")
    freed = puppet.begin("cu.context(); cu.free(p)", thread="other")
    until(lambda: puppet("cu.calls('cuCtxSynchronize') > before"))
    assert not freed.done()
    go.set()
    freed.result()
    assert puppet("cu.cuCtxSynchronize(), live_handles()") == (0, 0)


def test_a_capture_survives_allocating_and_freeing(world):
    puppet = program(world, "p = cu.alloc(4 * MiB); s = cu.stream()")
    puppet("""
        cu.call("cuThreadExchangeStreamCaptureMode", ctypes.byref(ctypes.c_int(cu.RELAXED)))
        with cu.capture(s, cu.RELAXED) as captured:
            q = cu.alloc(2 * MiB)
            cu.free(p)
            cu.add(q, 1, 3, s)
        cu.launch_graph(cu.instantiate(captured.graph), s); cu.sync()
    """)
    assert puppet("cu.read_words(q, 1)") == [3]
    until(lambda: status(world, puppet)["memory"] == 2 * MiB)


def test_pointers_are_described_as_without_spill(world):
    describe = """(
        [attribute(p + 3 * MiB, which) - p for which in (3, 11)], attribute(p, 12), attribute(p, 1) == context,
        [attribute(p, which, ctypes.c_int) for which in (2, 9)],
        cu.get("cuMemGetAddressRange_v2", ctypes.byref(size := ctypes.c_uint64()), p + 3 * MiB) - p, size.value,
        cu.cuMemRetainAllocationHandle(ctypes.byref(size), p), cu.cuMemFree_v2(p + 2 * MiB),
    )"""
    puppet, control = (program(world, "p = cu.alloc(5 * MiB + 4)", preload=preload) for preload in (True, False))
    assert puppet(describe) == control(describe)
    assert spill(world, puppet) == 6 * MiB
    assert puppet(describe) == control(describe)


def test_bad_calls_get_the_drivers_answers(world):
    calls = """(
        cu.cuMemAlloc_v2(None, 4 * MiB), try_alloc(2**64 - 1), try_alloc(65 * MiB),
        cu.cuMemAllocPitch_v2(out, out, 4096, 4096, 3), cu.cuMemAllocAsync(None, 4 * MiB, 0),
        cu.cuMemAllocAsync(out, 2**64 - 1, 0), cu.cuMemAllocAsync(out, 4 * MiB, 12345),
        cu.cuMemAllocFromPoolAsync(out, 4 * MiB, 0, 0), cu.result(cu.mem_create, 3 * MiB),
        cu.result(cu.mem_create, 2 * MiB, index=7), cu.result(cu.mem_create, 66 * MiB),
        cu.cuMemMap(4096, 2 * MiB, 0, h, 0), cu.cuMemUnmap(p, MiB), cu.cuMemSetAccess(p, 2 * MiB, None, 1),
        cu.cuMemGetAllocationPropertiesFromHandle(None, h), cu.cuMemRelease(h), cu.cuMemRelease(h),
        cu.cuPointerGetAttribute(None, 2, p), cu.cuMemPoolDestroy(cu.get("cuDeviceGetDefaultMemPool", 0)),
    )"""
    setup = "out = ctypes.byref(ctypes.c_uint64()); p = mapped(2 * MiB); h = cu.mem_create(2 * MiB)"
    puppet, control = (program(world, setup, preload=preload) for preload in (True, False))
    assert puppet(calls) == control(calls)
    assert puppet("intact()")


def test_the_programs_handles_outlive_moves(world):
    puppet = program(world, "h = cu.mem_create(4 * MiB); p = stamp(cu.mem_map(h, 4 * MiB), 4 * MiB)")
    assert spill(world, puppet) == 4 * MiB
    assert puppet("cu.get('cuMemRetainAllocationHandle', p + MiB) == h")
    assert puppet("list(cu.get('cuMemGetAllocationPropertiesFromHandle', h, kind=ctypes.c_int * 8))[2]") == 1
    puppet("q = cu.mem_map(h, 4 * MiB); cu.call('cuMemSetAccess', p, 4 * MiB, cu.pack('3i', cu.DEVICE, 0, 1), 1)")
    assert puppet("cu.read(q, 4 * MiB) == copies[p] and intact()")
    # With no address that can be written, and then with none at all.
    puppet("cu.call('cuMemUnmap', q, 4 * MiB)")
    assert spill(world, puppet) == 4 * MiB
    assert puppet("intact(), cu.cuMemsetD8_v2(p, 0, 1)") == (True, INVALID_VALUE)
    puppet("cu.call('cuMemUnmap', p, 4 * MiB)")
    assert spill(world, puppet) == 4 * MiB
    puppet("cu.launch('nothing'); cu.mem_map(h, 4 * MiB, p)")
    assert (spilled(world, puppet), puppet("intact()")) == (0, True)
    puppet("cu.call('cuMemRelease', h); cu.call('cuMemRelease', h); cu.call('cuMemUnmap', p, 4 * MiB)")
    until(lambda: puppet("live_handles()") == status(world, puppet)["memory"] == 0)


def test_exported_memory_returns_and_stays(world):
    puppet = program(world, "h = cu.mem_create(4 * MiB, shareable=True); p = stamp(cu.mem_map(h, 4 * MiB), 4 * MiB)")
    assert spill(world, puppet) == 4 * MiB
    puppet("fd = cu.get('cuMemExportToShareableHandle', h, 1, 0, kind=ctypes.c_int)")
    assert spill(world, puppet) == 0
    assert puppet("cu.read(cu.mem_map(cu.get('cuMemImportFromShareableHandle', fd, 1), 4 * MiB), 4 * MiB) == copies[p]")
    until(lambda: status(world, puppet)["immovable"] == 4 * MiB)


def test_rdma_pins_and_its_refusal_names_the_setting(world):
    puppet = program(world, "p = plain(4 * MiB); plain(2 * MiB)")
    puppet("cu.cuPointerSetAttribute(ctypes.byref(ctypes.c_uint(1)), 6, p)")
    assert warning(world, "without `spill` and `queue`")
    assert "cuPointerSetAttribute" in puppet.stderr
    assert spill(world, puppet) == 2 * MiB


def test_peer_access_is_mirrored_and_pins(world):
    puppet = program(world, "p = cu.alloc(4 * MiB); r = alloc_async(4 * MiB)", CUGATE_SIM_GPUS=2)
    assert spill(world, puppet) == 8 * MiB
    puppet("""
        cu.context(1); cu.call("cuCtxEnablePeerAccess", context, 0)
        cu.call("cuMemPoolSetAccess", cu.get("cuDeviceGetDefaultMemPool", 0), cu.pack("3i", cu.DEVICE, 1, 3), 1)
        cu.context(0); later = [cu.alloc(4 * MiB), alloc_async(4 * MiB)]; cu.sync(); cu.context(1)
        for each in (p, r, *later): cu.add(each, 1, 7)
        cu.sync(); cu.context(0)
    """)
    assert puppet("[cu.read_words(each, 1) for each in (p, r, *later)]") == [[7]] * 4
    assert spill(world, puppet) == 0
    puppet("cu.context(1); cu.call('cuCtxDisablePeerAccess', context)")
    assert spill(world, puppet) == 4 * MiB


def test_a_reset_frees_the_backing_and_spilling_goes_on(world):
    puppet = program(world, "plain(8 * MiB); q = mapped(2 * MiB); keep_pool(); r = alloc_async(2 * MiB)")
    assert spill(world, puppet) == 12 * MiB
    puppet("cu.call('cuMemFreeAsync', r, 0); cu.call('cuDevicePrimaryCtxReset_v2', 0); copies = {q: copies[q]}")
    assert spilled(world, puppet) == 4 * MiB
    puppet("cu.context(); plain(4 * MiB); assert ordered(2 * MiB) == r")
    assert spill(world, puppet) == 8 * MiB
    assert puppet("intact()")
    assert warnings(world, puppet) == []


def test_a_freed_range_goes_to_another_stream_only_once_it_is_reached(world):
    puppet, go = program(world, "keep_pool(); a, b = cu.stream(), cu.stream()"), world.word()
    puppet(f"p = alloc_async(8 * MiB, a); cu.await_({go}, a); cu.call('cuMemFreeAsync', p, a)")
    assert puppet("not p <= alloc_async(2 * MiB, b) < p + 8 * MiB")
    assert puppet("alloc_async(2 * MiB, a) == p")
    go.set()
    assert puppet("cu.sync(); alloc_async(6 * MiB, b) == p + 2 * MiB")


def test_a_pool_counts_and_trims_its_spillable_memory(world):
    puppet = program(world, "keep_pool(); pool = cu.get('cuDeviceGetDefaultMemPool', 0); p = alloc_async(8 * MiB)")
    figures = f"[pool_figure(pool, which) // MiB for which in {RESERVED, USED, USED_HIGH}]"
    assert puppet(f"cu.call('cuMemFreeAsync', p, 0); cu.sync(); {figures}") == [8, 0, 8]
    assert puppet(f"cu.call('cuMemPoolTrimTo', pool, 0); {figures}") == [0, 0, 8]
    puppet("cache_in_pool(8 * MiB)")
    evict(world, puppet)
    assert record(world, "evict", evictor="pools")["freed"] == 8 * MiB
    # A failing allocation takes the cache, and a destroyed pool's blocks last until they are freed.
    puppet("cache_in_pool(40 * MiB); cu.free(cu.alloc(40 * MiB))")
    puppet("own = new_pool(); p = stamp(cu.get('cuMemAllocFromPoolAsync', 4 * MiB, own, 0), 4 * MiB)")
    assert puppet("cu.call('cuMemPoolDestroy', own); intact()")
    puppet("cu.free(p)")
    until(lambda: puppet("live_handles()") == 0)


def test_spilled_memory_counts_against_the_limit(world):
    puppet, sibling = (program(world, CUGATE_MEMORY_LIMIT="16MiB", CUGATE_GROUP="g") for _ in range(2))
    puppet("plain(12 * MiB)")
    assert spill(world, puppet) == 12 * MiB
    assert puppet("cu.mem_info()") == (4 * MiB, 16 * MiB)
    assert sibling("try_alloc(6 * MiB)") == puppet("try_alloc(6 * MiB)") == OUT_OF_MEMORY


def test_spill_limit_caps_the_host(world):
    configure(world, 'spill_limit = "6MiB"')
    puppet = program(world, "plain(8 * MiB); stamp(cu.mem_map(cu.mem_create(10 * MiB), 10 * MiB), 4)")
    until(lambda: status(world, puppet)["spillable"] == 6 * MiB)
    assert spill(world, puppet) == 6 * MiB
    assert warning(world, "spill_limit")
    assert puppet("intact()")


def test_idle_evict_spares_a_process_that_only_copies(world):
    configure(world, 'idle_evict = "1s"')
    puppet = program(world, "p = plain(4 * MiB)")
    until(lambda: spilled(world, puppet))
    assert puppet("""
        goal = cu.calls("cuMemGetInfo") + 6
        while cu.calls("cuMemGetInfo") < goal: cu.read(p, 4); time.sleep(0.005)
        before = cu.calls("cuMemCreate"); goal += 7
        while cu.calls("cuMemGetInfo") < goal: cu.read(p, 4); time.sleep(0.005)
        cu.calls("cuMemCreate") == before
    """)
    until(lambda: len(world.logs("spill", reason="idle")) == 2)
