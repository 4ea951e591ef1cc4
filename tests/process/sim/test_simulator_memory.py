"""The simulated driver: every kind of memory, and the capacity that processes share."""

import pytest
from harness import GiB, MiB, until
from test_simulator import start

USED = "(cu.mem_info()[1] - cu.mem_info()[0]) // MiB"


def test_capacity_is_shared_shown_by_nvml_and_freed_by_death(world):
    a, b = start(world), start(world)
    a("cu.alloc(6 * GiB)\nif not os.fork(): time.sleep(1000)")
    assert b("cu.result(cu.alloc, 3 * GiB), cu.mem_info(), cu.nvml_memory()") == (
        2,
        (2 * GiB, 8 * GiB),
        (8 * GiB, 2 * GiB, 6 * GiB),
    )
    b("rows, count = (ctypes.c_uint64 * 6)(), ctypes.c_uint(2)")
    assert b("cu.nvmlDeviceGetComputeRunningProcesses_v3(cu.nvml_device(), ctypes.byref(count), rows)") == 0
    assert b("{rows[i] & 0xFFFFFFFF: rows[i + 1] for i in (0, 3)}") == {a.pid: 6 * GiB, b.pid: 0}
    a.kill()
    until(lambda: b("cu.result(cu.alloc, 8 * GiB)") == 0)


def test_copies_fills_and_kernels_see_real_bytes_in_stream_order(world):
    p, go = start(world), world.word()
    p(f"""
        a, b, pageable = cu.alloc(16), cu.alloc(16), (ctypes.c_uint * 2)(7, 8)
        cu.wait_value({go}, s)
        cu.call("cuMemsetD32Async", a, 5, 4, s)
        cu.call("cuMemcpyHtoDAsync_v2", a, pageable, 8, s); pageable[0] = 0
        cu.add(a, 3, 10, s)
        cu.call("cuMemcpyAsync", b, a, 16, s)
    """)
    assert p("cu.read_words(b, 4)") == [0] * 4
    go.set()
    assert p("cu.sync(s); cu.read_words(b, 4)") == [17, 18, 15, 5]
    assert p("cu.result(cu.read, b, 17), cu.result(cu.free, b + 4), cu.cuMemsetD32_v2(a + 1, 0, 1)") == (1, 1, 1)


@pytest.mark.parametrize(
    ("allocate", "free", "mebibytes"),
    [
        ('"cuMemAllocPitch_v2", ctypes.byref(ctypes.c_uint64()), 1000, 1024, 4', "cuMemFree_v2", 1),
        ('"cuMemAllocManaged", GiB, 1', "cuMemFree_v2", 0),
        ('"cuMemHostAlloc", GiB, 0', "cuMemFreeHost", 0),
        ('"cuArrayCreate_v2", cu.pack("2Q2i", 1024, 1024, 0x20, 2)', "cuArrayDestroy", 8),
        ('"cuMipmappedArrayCreate", cu.pack("3Q3i", 2048, 2048, 0, 0x20, 1, 0), 3', "cuMipmappedArrayDestroy", 21),
    ],
)
def test_each_allocator_takes_and_returns_its_capacity(world, allocate, free, mebibytes):
    p = start(world)
    assert p(f"block = cu.get({allocate}); {USED}") == mebibytes
    assert p(f"cu.{free}(block), {USED}, cu.{free}(block) != 0") == (0, 0, True)


def test_a_rectangle_goes_through_an_array(world):
    p = start(world)
    p("""
        array, out = cu.get("cuArrayCreate_v2", cu.pack("2Q2i", 4, 4, 1, 1)), ctypes.create_string_buffer(8)
        source, sides = ctypes.create_string_buffer(b"abcd"), "2Qi4Q2Qi4Q2Q"
        cu.call("cuMemcpy2D_v2", cu.pack(sides, 0, 0, 1, ctypes.addressof(source), 0, 0, 2, 1, 0, 3, 0, 0, array, 0, 2, 2))
        cu.call("cuMemcpy2D_v2", cu.pack(sides, 0, 0, 3, 0, 0, array, 0, 0, 0, 1, ctypes.addressof(out), 0, 0, 4, 4, 2))
    """)
    assert p("out.raw") == b"\0ab\0\0cd\0"


def test_a_pool_keeps_freed_memory_up_to_its_threshold_until_trimmed(world):
    p = start(world)
    p("""
        pool = cu.get("cuDeviceGetDefaultMemPool", 0)
        figures = lambda: [cu.get("cuMemPoolGetAttribute", pool, attribute, at=2) // MiB for attribute in (5, 7)]
        cu.call("cuMemPoolSetAttribute", pool, 4, cu.handles(40 * MiB))
        block = cu.get("cuMemAllocAsync", 100 * MiB, s)
    """)
    assert p("figures()") == [100, 100]
    assert p("cu.cuMemFreeAsync(block, s), cu.cuMemFreeAsync(block, s), figures()") == (0, 1, [100, 0])
    assert p(f"cu.sync(s); figures(), {USED}") == ([40, 0], 40)
    assert p(f"cu.cuMemPoolTrimTo(pool, 0), {USED}, cu.cuMemPoolDestroy(pool)") == (0, 0, 1)
    assert p('cu.result(cu.get, "cuMemAllocAsync", 9 * GiB, s)') == 2


def test_a_destroyed_pool_lasts_until_its_last_block_is_freed(world):
    p = start(world)
    p('pool = cu.get("cuMemPoolCreate", cu.pack("4i72x", 1, 0, cu.DEVICE, 0))')
    p('block = cu.get("cuMemAllocFromPoolAsync", 4 * MiB, pool, s); cu.call("cuMemPoolDestroy", pool)')
    assert p(f"{USED}, cu.free(block), {USED}") == (4, None, 0)


def test_bytes_move_to_host_pages_at_the_same_address(world):
    p = start(world)
    p("""
        size = 4 * MiB
        near, far = cu.mem_create(size), cu.mem_create(size, cu.HOST_NUMA)
        block, window = cu.mem_map(near, size), cu.mem_map(far, size)
        cu.call("cuMemRelease", near); cu.add(block, 2, 7); cu.call("cuMemcpy", window, block, size); cu.sync()
    """)
    assert p(f'{USED}, cu.get("cuMemRetainAllocationHandle", block + 8) == near, cu.cuMemRelease(near)') == (4, True, 0)
    assert p("cu.cuMemUnmap(block, 2 * MiB), cu.cuMemAddressFree(block, size), cu.cuMemRelease(near)") == (1, 1, 1)
    assert p(f"cu.cuMemUnmap(block, size), {USED}, cu.result(cu.read, block, 4)") == (0, 0, 1)
    assert p("cu.mem_map(far, size, block); cu.add(block, 1, 1); cu.read_words(window, 3)") == [8, 7, 0]
    assert p("cu.result(cu.mem_create, MiB), cu.cuIpcGetMemHandle(cu.pack('64x'), block)") == (1, 1)


@pytest.mark.parametrize("work", ["cu.add(block, 1, 1, s)", 'cu.call("cuMemsetD8Async", block, 1, 1, s)'])
def test_work_on_a_range_that_was_unmapped_under_it_is_a_sticky_error(world, work):
    p, go = start(world), world.word()
    p(f"block = cu.mem_map(cu.mem_create(2 * MiB), 2 * MiB); cu.wait_value({go}, s); {work}")
    p('cu.call("cuMemUnmap", block, 2 * MiB)')
    go.set()
    assert p("cu.cuStreamSynchronize(s), cu.result(cu.alloc, 1)") == (700, 700)
    assert p("cu.cuDevicePrimaryCtxReset_v2(0); cu.context(); cu.result(cu.alloc, 1)") == 0


def test_a_shareable_handle_imports_as_the_same_bytes(world):
    p = start(world)
    p("""
        handle = cu.mem_create(2 * MiB, shareable=True); cu.write(cu.mem_map(handle, 2 * MiB), b"shared")
        fd = cu.get("cuMemExportToShareableHandle", handle, 1, 0, kind=ctypes.c_int)
    """)
    assert p('cu.read(cu.mem_map(cu.get("cuMemImportFromShareableHandle", fd, 1), 2 * MiB), 6)') == b"shared"
    assert p('cu.result(cu.get, "cuMemExportToShareableHandle", cu.mem_create(2 * MiB), 1, 0)') == 1


def test_legacy_ipc_shares_a_plain_allocation(world):
    a, b = start(world), start(world)
    ticket = a(
        'cu.write(block := cu.alloc(MiB), b"\\1"); bytes(cu.get("cuIpcGetMemHandle", block, kind=ctypes.c_byte * 64))'
    )
    b(
        """
        Handle = type("Handle", (ctypes.Structure,), {"_fields_": [("bytes", ctypes.c_byte * 64)]})
        cu.add(cu.get("cuIpcOpenMemHandle_v2", Handle.from_buffer_copy(ticket), 1), 1, 2); cu.sync()
    """,
        ticket=ticket,
    )
    assert a("cu.read_words(block, 1)") == [3]


@pytest.mark.parametrize(("peer", "result"), [(False, 700), (True, 0)])
def test_a_kernel_reaches_another_gpu_only_with_peer_access(world, peer, result):
    p = start(world, CUGATE_SIM_GPUS=2)
    p("block = cu.alloc(MiB); cu.context(1)")
    assert p("cu.mem_info()[0]") == 8 * GiB
    if peer:
        assert p("[cu.cuCtxEnablePeerAccess(ctx, 0) for _ in range(2)]") == [0, 704]
    assert p("cu.add(block, 1, 1); cu.cuCtxSynchronize()") == result


def test_a_pointer_tells_its_range_type_and_device(world):
    p = start(world, CUGATE_SIM_GPUS=2)
    block = p("cu.context(1); block = cu.alloc(MiB); block")
    assert p('[cu.get("cuPointerGetAttribute", a, block + 9) for a in (2, 9, 11, 12)]') == [2, 1, block, MiB]
    assert p('cu.get("cuMemGetAddressRange_v2", None, block + 9)') == block
    assert p('cu.get("cuPointerGetAttribute", 2, cu.word(0)), cu.result(cu.get, "cuPointerGetAttribute", 2, 8)') == (
        1,
        1,
    )
