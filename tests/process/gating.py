"""What the tests of the gate have in common."""

import itertools
import json

from harness import BUILD, until

PROGRAMS = BUILD / "tests/process"

# Only the end of the holder's work, or its death, lets the next process in.
ONE_PERMIT = '[gate]\npermits = 1\nmax_wait = "10m"\n'
PATIENT = '[gate]\nmax_wait = "10m"\n'


def ready(world, device=0, **options):
    """A puppet with a context and a stream `s`."""
    puppet = world.start(**options)
    puppet(f"cu.context({device}); s = cu.stream()")
    return puppet


def members(world):
    return [
        process for gpu in json.loads(world.cugate("status", "--json").stdout)["gpus"] for process in gpu["processes"]
    ]


def member(world, puppet):
    return next((process for process in members(world) if process["pid"] == puppet.pid), None)


def reach(world, puppet, state):
    until(lambda: (member(world, puppet) or {}).get("state") == state, what=f"{puppet.pid} to be {state}")


def hold(world, puppet):
    """Starts a kernel that runs until the returned word is set."""
    running, release = world.word(), world.word()
    # One kernel, since a turn can end between two.
    puppet(f"cu.launch('occupy', cu.word({release}), cu.word({running}), stream=s)")
    until(lambda: running.value)
    return release


def knock(world, puppet):
    """Starts a launch, sees it wait, and returns the word that its kernel will set."""
    ran = world.word()
    puppet.begin(f"cu.signal({ran}, s)")
    reach(world, puppet, "waiting")
    assert not ran.value
    return ran


def detach(world, puppet):
    assert puppet.exit() == 0
    (record,) = world.logs("detach", pid=puppet.pid)
    return record


def runs(world, **fields):
    """Each unbroken run of one process's kernels, as (pid, how many)."""
    return [(pid, len(list(run))) for pid, run in itertools.groupby(world.journal(**fields), key=lambda k: k.pid)]


def keep_busy(puppet, stop, microseconds=1000, stream="s"):
    """Keeps a few kernels queued until the word is set."""
    return puppet.begin(f"""
        flag = ctypes.c_uint.from_address(ctypes.addressof(cu._mapping) + 4 * {stop})
        events = []
        while not flag.value:
            cu.spin({microseconds}, {stream}, times=20)
            events.append(cu.record({stream}))
            if len(events) > 2:
                cu.call("cuEventSynchronize", events.pop(0))
        cu.sync()
    """)
