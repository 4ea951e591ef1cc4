"""The simulated driver: what a process sees of others, and the ways to wait without a kernel."""

import time

import pytest
from harness import MiB, until
from test_simulator import names, start


@pytest.mark.parametrize("display", [0, 1])
def test_a_display_and_a_program_that_draws_are_reported(world, display):
    p = start(world, CUGATE_SIM_DISPLAY=display, CUGATE_SIM_GRAPHICS=77 * display)
    p("gpu = cu.nvml_device(); count, rows = ctypes.c_uint(4), (ctypes.c_uint * 24)()")
    assert p('cu.get("cuDeviceGetAttribute", 17, 0, kind=ctypes.c_int)') == display
    assert p('cu.get("nvmlDeviceGetDisplayActive", gpu, kind=ctypes.c_int, at=1)') == display
    p('cu.call("nvmlDeviceGetGraphicsRunningProcesses_v3", gpu, ctypes.byref(count), rows)')
    assert p("count.value, rows[0]") == (display, 77 * display)


def test_utilization_samples_name_those_that_had_work(world):
    busy, idle = start(world), start(world)
    idle("""
        def samples(since=0):
            count, rows = ctypes.c_uint(8), (ctypes.c_uint64 * 4 * 8)()
            code = cu.nvmlDeviceGetProcessUtilization(cu.nvml_device(), rows, ctypes.byref(count), since)
            return code, [tuple(row[:3]) for row in rows[: count.value]]
    """)
    assert idle("samples()") == (6, [])
    before = time.time()
    busy("cu.launch('nothing'); cu.sync()")
    ((pid, at, percent),) = until(lambda: idle("samples()")[1])
    assert (pid & 0xFFFFFFFF, percent) == (busy.pid, 99)
    assert before <= at / 1e6 <= time.time()
    assert idle(f"samples({at + 200_000})") == (6, [])
    assert idle("cu.nvmlDeviceGetProcessUtilization(cu.nvml_device(), None, ctypes.byref(ctypes.c_uint(9)), 0)") == 7


def test_a_copy_takes_its_time_on_the_link_and_no_turn(world):
    a, b = start(world, CUGATE_SIM_LINK=1000), start(world)
    a("""
        source, target = cu.get("cuMemAllocHost_v2", MiB), cu.alloc(MiB); ctypes.memset(source, 7, 50)
        first = cu.record(s, timing=True); cu.call("cuMemcpyHtoDAsync_v2", target, source, 50, s)
        last = cu.record(s, timing=True); cu.sync(s)
    """)
    assert a('cu.get("cuEventElapsedTime", first, last, kind=ctypes.c_float)') >= 50
    assert a("cu.read(target, 1)") == b"\7"
    a(f'cu.call("cuMemcpyHtoDAsync_v2", target, source, {MiB}, s); cu.launch("behind", stream=s)')
    a('cu.launch("beside", stream=t); cu.sync(t)')
    b("cu.spin(1000, s); cu.sync()")
    assert names(world) == ["beside", "spin"]
    assert a("cu.cuStreamQuery(s)") == 600


def test_a_stream_and_a_thread_wait_for_another_process_s_event(world):
    producer, consumer = start(world), start(world)
    handle = producer("e = cu.get('cuEventCreate', 6); cu.export_event(e)")
    assert producer("cu.result(cu.export_event, cu.event())") == 400
    assert consumer("e = cu.open_event(handle); cu.cuEventQuery(e)", handle=handle) == 0
    assert consumer("cu.result(cu.open_event, bytes(64))") == 400
    go = world.word()
    producer(f"cu.await_({go}, s); cu.call('cuEventRecord', e, s)")
    consumer("cu.call('cuStreamWaitEvent', s, e, 0); cu.launch('consume', stream=s); cu.launch('free', stream=t)")
    assert consumer("cu.sync(t); cu.cuEventQuery(e), cu.cuStreamQuery(s)") == (600, 600)
    go.set()
    consumer("cu.sync()")
    assert names(world) == ["free", "await", "consume"]
    producer("cu.spin(50_000, s); cu.call('cuEventRecord', e, s)")
    assert consumer("cu.cuEventSynchronize(e), cu.cuEventQuery(e)") == (0, 0)
    until(lambda: names(world)[-1] == "spin")


def test_a_stream_writes_both_widths_to_registered_memory(world):
    p, words = start(world), [world.word() for _ in range(3)]
    p(f"""
        cu.call("cuStreamWriteValue64_v2", s, cu.word({words[0]}), 5 << 32 | 4, 0)
        cu.call("cuStreamWriteValue32_v2", s, cu.word({words[2]}), 6, 0); cu.sync(s)
    """)
    assert [word.value for word in words] == [4, 5, 6]
