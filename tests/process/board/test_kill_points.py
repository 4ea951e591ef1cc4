"""A process is killed, or stopped, right after one of its writes to the board. The survivors go on, still gated.

Each scene is first played with the tripwire only counting, which lists its writes. CUGATE_KILL_POINTS=all then tries
every one; otherwise each writing instruction is tried once, and more often if it writes outside the victim's slot.
"""

import collections
import mmap
import os
import queue
import signal
import struct
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from faults import CARD, Program, Referee, actor, furnish
from gating import PROGRAMS
from harness import BUILD, PRELOAD, World

EVERY_WRITE = os.environ.get("CUGATE_KILL_POINTS") == "all"
STAGES = 6  # A trial mostly waits.
ATTEMPTS = 3  # Threads race, so a run may not come by a write that another run made.

CONFIG = """
    [gate]
    permits = 1
    quantum = "{quantum}"
    max_wait = "10m"
    [[profile]]
    name = "reserve"
    memory_reserve = "4MiB"
    [[profile]]
    name = "spill"
    evict = ["callbacks", "spill"]
"""


class Wire:
    """The test's side of programs/tripwire.c."""

    def __init__(self, path):
        self.path = path
        with path.open("w+b") as file:
            file.truncate(20 + (8 << 16))
            self._memory = mmap.mmap(file.fileno(), 0)

    def lay(self, instruction=0, execution=0, number=0):
        struct.pack_into("5I", self._memory, 0, instruction, execution, number, 0, 0)

    @property
    def tripped(self):
        return struct.unpack_from("I", self._memory, 12)[0]

    def writes(self):
        """Each as (instruction, which of its executions, offset in the board)."""
        (count,), executions = struct.unpack_from("I", self._memory, 16), collections.Counter()
        for instruction, offset in struct.iter_unpack("2I", self._memory[20 : 20 + 8 * count]):
            executions[instruction] += 1
            yield instruction, executions[instruction], offset


class Stage:
    """A world with two survivors, which last from trial to trial. Each scene starts a victim."""

    def __init__(self, world):
        furnish(world)
        world.config(CONFIG.format(quantum="2ms"))
        self.world, self.wire, self.referee = world, Wire(world.shm / "wire"), Referee(world)
        self.cues = self.begun, self.go_on, self.over = world.word(), world.word(), world.word()
        self.survivors, self.victim, self.chores, self.extras = [], None, [], []

    def close(self):
        for program in filter(None, [self.referee, self.victim, *self.survivors, *self.extras]):
            program.kill()

    def gather(self):
        if not self.survivors:
            self.survivors = [actor(self.world, "open", "alloc 2") for _ in range(2)]
            for survivor in self.survivors:
                assert survivor("sync")
        return self.survivors

    def dismiss(self):
        while self.survivors:
            self.survivors.pop().kill()

    def wired(self, *command, **env):
        preload = f"{PROGRAMS}/libtripwire.so {PRELOAD}"
        return Program(self.world, command, LD_PRELOAD=preload, TRIPWIRE=self.wire.path, **env)

    def play(self, *script, **env):
        return self.wired(PROGRAMS / "actor", "open", *script, "exit", **env)

    def when_begun(self, chore):
        self.chores.append(chore)

    # The scenes

    def founding(self):
        """Makes the board, and writes its rules."""
        self.dismiss()
        for board in self.world.board_dir.iterdir():
            board.unlink()
        return self.play("spin 100 1", "sync")

    def turns(self):
        """Waits, takes the permit from equals, and is made to yield it."""
        for survivor in self.gather():
            survivor.send(f"wait {self.begun}", f"busy {self.over}")
        return self.play(f"set {self.begun}", "nap 3", "spin 1000 6", "sync", "nap 3")

    def preempting(self):
        """Closes the pause words of others, and opens them again."""
        for survivor in self.gather():
            survivor.send(f"wait {self.begun}", f"busy {self.over}")
        return self.play(f"set {self.begun}", *["nap 3", "spin 300 1", "sync"] * 2, "nap 3", CUGATE_PRIORITY="high")

    def starving(self):
        """Queues for a reserve, has a neighbour evict, and leads a round of eviction."""
        assert self.gather()[0]("cache 16")
        self.referee("rest 0")
        return self.play("alloc 2", f"cache {CARD - 8}", "nap 30", "verify", CUGATE_PROFILE="reserve")

    def spilling(self):
        """Is asked for memory, spills, and restores."""
        self.gather()[0].send(f"wait {self.begun}", f"fits {CARD - 4}", f"set {self.go_on}")
        script = ("alloc 2", "cache 4", f"set {self.begun}", f"wait {self.go_on}", "verify")
        return self.play(*script, CUGATE_PROFILE="spill")

    def calming(self):
        """Is alone, and ends the back-off of a round that missed its target."""
        self.dismiss()
        self.when_begun(lambda: self.referee("rest 3600"))
        return self.play(f"set {self.begun}", "nap 400")

    def keeping_house(self):
        """Ticks, reaps a dead neighbour, takes up an edit of the config and `cugate set`, and follows a new board."""
        self.dismiss()
        neighbour = actor(self.world, "open")
        neighbour("sync")
        self.world.config(CONFIG.format(quantum="2ms"))

        def disturb():
            neighbour.kill()
            self.world.config(CONFIG.format(quantum="3ms"))
            self.extras.append(Program(self.world, [BUILD / "bin/cugate", "set", self.victim.pid, "weight=2"]))

        self.when_begun(disturb)
        return self.play(f"set {self.begun}", "spin 100 1", "nap 900")

    def moving_house(self):
        """Follows a board that was removed, with a kernel running."""
        self.dismiss()
        self.when_begun(lambda: [board.unlink() for board in self.world.board_dir.iterdir()])
        return self.play("spin 350000 1", f"set {self.begun}", "sync")

    def setting(self):
        """The command writes to boards too."""
        return self.wired(BUILD / "bin/cugate", "set", self.gather()[0].pid, "weight=2")

    def evicting(self):
        return self.wired(BUILD / "bin/cugate", "evict", self.gather()[0].pid)

    # A trial

    def run(self, scene, point=()):
        """Plays a scene, with the wire laid at the point. Returns whether the victim came by it."""
        self.wire.lay(*point)
        for cue in self.cues:
            cue.set(0)
        self.victim = victim = scene(self)

        def struck_or_done():
            while self.begun.value and self.chores:
                self.chores.pop()()
            return victim.process.poll() is not None or victim.is_stopped()

        self.referee.until(struck_or_done, "the victim to trip or end")
        while self.chores:
            self.chores.pop()()
        for cue in self.cues:
            cue.set()
        if victim.process.poll() is None:
            self.referee.silence(victim)
            self.referee.see_gated(*self.gather())
            victim.signal(signal.SIGCONT)
            victim.process.wait(victim.timeout)
        killed = self.wire.tripped and point[2] == signal.SIGKILL
        assert victim.kill() == (-signal.SIGKILL if killed else 0), victim.errors
        while self.extras:
            self.extras.pop().kill()
        self.audit(scene)
        return self.wire.tripped

    def audit(self, scene):
        board = self.referee("look")
        # A round that was cut short holds a lease of a second.
        assert board.get("next_round_in", 0) <= max(board.get("backoff", 0), 1e6), f"no round can begin: {board}"
        first, second = self.gather()
        self.referee.see_gated(first, second)
        if scene in (Stage.starving, Stage.spilling):
            assert first("cache 0", f"fits {CARD - 4}"), f"the victim's memory is still kept: {board}"
        first("verify")
        second("verify")
        assert self.referee("look")["most_holders"] == 1


SCENES = [
    Stage.turns,
    Stage.preempting,
    Stage.starving,
    Stage.spilling,
    Stage.setting,
    Stage.evicting,
    Stage.founding,
    Stage.calming,
    Stage.keeping_house,
    Stage.moving_house,
]
SLOT, SLOTS = 1024, range(4096, 4096 + 256 * 1024)


def choose(census):
    """The points to try, as (scene, instruction, execution)."""
    known, beginnings = set(), []
    for scene, writes in census.items():
        points = [write[:2] for write in writes]
        if EVERY_WRITE:
            # Scenes begin alike, by joining, and that is tried once.
            alike = max((len(os.path.commonprefix([points, other])) for other in beginnings), default=0)
            beginnings.append(points)
            yield from ((scene, *point) for point in points[alike:])
            continue
        for instruction, execution, offset in writes:
            # Others act on the header and on their own slots, so there the moment matters as much as the instruction.
            public = offset < SLOTS.start or (offset in SLOTS and offset // SLOT != writes[0][2] // SLOT)
            key = (scene, instruction, execution) if public and scene in SCENES[:2] and execution <= 4 else instruction
            if key not in known:
                known |= {key, instruction}
                yield scene, instruction, execution


@pytest.fixture
def on_a_stage(tmp_path):
    """Maps a function of a stage and an item over items, several at a time."""
    with ExitStack() as stack:
        free = queue.SimpleQueue()
        stages = [Stage(stack.enter_context(World(tmp_path / str(index)))) for index in range(STAGES)]
        for stage in stages:
            stack.callback(stage.close)
            free.put(stage)
        pool = ThreadPoolExecutor(STAGES)

        def borrow(function, item):
            stage = free.get(timeout=Program.timeout)
            result = function(stage, item)
            free.put(stage)  # One that failed is not used again.
            return result

        yield lambda function, items: list(pool.map(lambda item: borrow(function, item), items))
        pool.shutdown(cancel_futures=True)
        while not free.empty():
            stage = free.get()
            stage.referee.see_clean(*stage.survivors)


def count_writes(stage, scene):
    stage.run(scene)
    return list(stage.wire.writes())


def try_point(stage, trial):
    scene, *point = trial
    try:
        return any(stage.run(scene, point) for _ in range(ATTEMPTS))
    except AssertionError as error:
        where = f"{point[2].name} after execution {point[1]} of the instruction at {point[0]:#x}"
        raise AssertionError(f"{scene.__name__}, {where}: {error}") from error


def test_survivors_go_on_gated_after_any_write(on_a_stage):
    census = dict(zip(SCENES, on_a_stage(count_writes, SCENES), strict=True))
    assert all(census.values())
    trials = [(*point, number) for point in choose(census) for number in (signal.SIGKILL, signal.SIGSTOP)]
    reached = 0
    for scene, writes in census.items():
        outcomes = on_a_stage(try_point, [trial for trial in trials if trial[0] == scene])
        reached += sum(outcomes)
        print(f"{scene.__name__}: {len(writes)} writes, {len(outcomes)} trials, {sum(outcomes)} reached", flush=True)
    instructions = {write[0] for writes in census.values() for write in writes}
    print(f"{len(instructions)} instructions, {len(trials)} trials, {reached} reached their point")
    assert reached >= 0.75 * len(trials)
