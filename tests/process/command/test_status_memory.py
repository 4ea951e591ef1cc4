"""Memory as `status`, `set`, `evict` and `metrics` show and steer it."""

from gating import member, reach, ready
from harness import GiB, MiB, until

OUT_OF_MEMORY = 2
# A pool that keeps what is freed into it.
CACHE = """
    pool = cu.get("cuDeviceGetDefaultMemPool", 0)
    cu.call("cuMemPoolSetAttribute", pool, 4, ctypes.byref(ctypes.c_uint64(2**64 - 1)))
    cu.call("cuMemFreeAsync", cu.get("cuMemAllocAsync", GiB, s), s)
    cu.sync(s)
"""


def holds(world, puppet, size):
    until(lambda: member(world, puppet)["memory"] == size, what=f"{size} bytes")


def test_memory_and_its_parts(world):
    world.env["CUGATE_SIM_CONTEXT"] = str(100 * MiB)
    puppet = ready(world, CUGATE_MEMORY_LIMIT="2GiB")
    puppet("cu.alloc(412 * MiB)")
    holds(world, puppet, 512 * MiB)
    kinds = member(world, puppet)["memory_kinds"]
    assert {kind: size for kind, size in kinds.items() if size} == {"plain": 412 * MiB, "context": 100 * MiB}
    table = " ".join(world.cugate("status", "--memory").stdout.split())
    assert f"MEMORY PLAIN CONTEXT PEAK LIMIT {puppet.pid} serve.py 512 MiB 412 MiB 100 MiB 512 MiB 2.0 GiB" in table
    assert f"}} {512 * MiB}\n" in world.cugate("metrics").stdout.split("cugate_process_memory_bytes{")[1]


def test_a_preloaded_status_sees_the_whole_gpu(world):
    assert "of 8.0 GiB" in world.cugate("status", preload=True, CUGATE_MEMORY_LIMIT="1GiB").stdout


def test_a_process_that_waits_for_its_reserve_is_queued(world):
    first, second = ready(world, CUGATE_MEMORY_RESERVE="5GiB"), world.start(CUGATE_MEMORY_RESERVE="5GiB")
    started = second.begin("cu.context()")
    reach(world, second, "queued")
    assert member(world, second)["memory_reserve"] == 5 * GiB
    first.kill()
    started.result()
    reach(world, second, "idle")


def test_a_limit_is_set_lifted_and_undone(world):
    puppet = ready(world, CUGATE_MEMORY_LIMIT="1GiB")
    for value, limit, result in [("25%", 2 * GiB, OUT_OF_MEMORY), ("none", 0, 0), ("default", GiB, OUT_OF_MEMORY)]:
        assert world.cugate("set", puppet.pid, f"memory_limit={value}").returncode == 0
        assert puppet("cu.result(cu.alloc, 3 * GiB)") == result
        until(lambda limit=limit: member(world, puppet)["memory_limit"] == limit)


def test_evict_reports_what_was_freed(world):
    puppet = ready(world)
    puppet(CACHE)
    puppet("cu.alloc(64 * MiB)")
    assert world.cugate("evict", puppet.pid).stdout == f"serve.py[{puppet.pid}] freed 1.0 GiB, and holds 64 MiB\n"
    again = world.cugate("evict", "slot:0")
    assert again.returncode == 0 and "freed nothing" in again.stdout
    until(lambda: "pools freed 1.0 GiB" in world.cugate("log", "--event", "evict").stdout)


def test_evict_does_not_wait_for_a_stopped_process(world):
    puppet = ready(world)
    puppet(CACHE)
    holds(world, puppet, GiB)
    puppet.stop()
    result = world.cugate("evict", puppet.pid)
    assert result.returncode == 1 and "when it runs again" in result.stderr
    puppet.resume()
    holds(world, puppet, 0)
