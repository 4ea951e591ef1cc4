"""The Python module, tools/python/cugate."""

import pytest
from harness import BUILD, GiB, until
from installed import ROOT
from memory import NO_ROUNDS, evict, program, watch


def user(world, code, **options):
    world.config(NO_ROUNDS + '[defaults]\noom_wait = "1h"')
    return program(world, f"sys.path.append('{ROOT}/tools/python'); import cugate, gc, threading\n{code}", **options)


def test_it_does_nothing_without_the_preload(world):
    puppet = user(world, "with cugate.add_evictor(print) as evictor: evictor.remove()", preload=False)
    assert puppet("cugate.is_preloaded()") is False
    assert (puppet.exit(), puppet.stderr, world.logs()) == (0, "", [])


def test_a_callback_that_nobody_keeps_rescues_a_neighbour(world):
    puppet = user(world, "fill(6); cugate.add_evictor(lambda p: (calls.append(p), drop(p.wanted))); gc.collect()")
    assert program(world)("try_alloc(3 * GiB)") == 0
    assert puppet("[vars(p) for p in calls]") == [{"device": 0, "used": 6 * GiB, "capacity": 8 * GiB, "wanted": GiB}]


def test_removal_and_an_exception_leave_the_other_callbacks_running(world):
    code = """
fill(1)
with cugate.add_evictor(lambda _: calls.append("ended")): pass
once = cugate.add_evictor(lambda _: (calls.append("once"), once.remove(), gc.collect()))
cugate.add_evictor(lambda _: 1 / 0)
cugate.add_evictor(lambda _: calls.append("always"))
"""
    puppet = user(world, code)
    for _ in range(2):
        evict(world, puppet)
    assert puppet("calls") == ["once", "always", "always"]
    assert puppet.exit() == 0
    assert "ZeroDivisionError" in puppet.stderr


@pytest.mark.parametrize("ending", ["evictor.remove()", "import atexit; atexit._run_exitfuncs()"])
def test_removal_and_exit_wait_for_a_call_under_way(world, ending):
    puppet = user(world, "go = threading.Event(); evictor = cugate.add_evictor(lambda p: (calls.append(1), go.wait()))")
    world.spawn(BUILD / "bin/cugate", "evict", puppet.pid)
    until(lambda: puppet("calls"))
    ended = puppet.begin(ending, thread="ender")
    watch(puppet)
    assert not ended.done()
    puppet("go.set()")
    ended.result()


def test_mistakes_are_errors(world):
    puppet = user(world, "async def later(pressure): pass\nevictors = [cugate.add_evictor(print) for _ in range(256)]")
    for argument, error in (("None", "TypeError"), ("later", "TypeError"), ("print", "RuntimeError")):
        with pytest.raises(Exception, match=error):
            puppet(f"cugate.add_evictor({argument})")
    puppet("evictors[0].remove(); cugate.add_evictor(print); None")
