"""What the kill points and the soak share: actors, the referee, and the audit of the survivors."""

import json
import os
import select
import signal
import subprocess
from pathlib import Path

from gating import PROGRAMS
from harness import TIMEOUT, until

KERNELS = Path(__file__).parent / "harness/inside/kernels.ptx"
CARD = 32  # MiB


def furnish(world):
    world.env |= {"ACTOR_KERNELS": str(KERNELS), "CUGATE_SIM_MEMORY": str(CARD << 20), "CUGATE_STRICT": "1"}
    del world.env["CUGATE_SIM_JOURNAL"]


class Program:
    """Answers each line with a line of JSON. All programs of a world append to one file of errors."""

    timeout = TIMEOUT

    def __init__(self, world, command, **env):
        self._errors, self._owed = world.path / "errors", 0
        with self._errors.open("ab") as errors:
            self.process = subprocess.Popen(
                [str(word) for word in command],
                env=world.environment(**env),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                bufsize=0,
                process_group=0,  # The kernel hangs up on an orphaned group that has a stopped member.
            )
        self.pid = self.process.pid

    def send(self, *lines):
        self._owed += len(lines)
        self.process.stdin.write("".join(f"{line}\n" for line in lines).encode())

    def __call__(self, *lines):
        """Waits for everything sent so far, and returns the last answer."""
        self.send(*lines)
        answers = b""
        while answers.count(b"\n") < self._owed:
            ready = select.select([self.process.stdout], [], [], self.timeout)[0]
            assert ready, f"{self.pid} stalled before the end of {lines}\n{self.errors}"
            more = os.read(self.process.stdout.fileno(), 1 << 16)
            assert more, f"{self.pid} ended with {self.process.wait()}\n{self.errors}"
            answers += more
        self._owed = 0
        return json.loads(answers.splitlines()[-1]) if answers else None

    @property
    def errors(self):
        return self._errors.read_text(errors="replace")[-2000:]

    def signal(self, number):
        self.process.send_signal(number)

    def is_stopped(self):
        return Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()[0] == "T"

    def kill(self):
        """Returns how it ended, which is -SIGKILL unless it had ended before."""
        self.signal(signal.SIGKILL)
        with self.process:
            return self.process.wait()


def actor(world, *script, **env):
    """See programs/actor.c for the commands."""
    return Program(world, [PROGRAMS / "actor", *script], preload=True, **env)


class Referee(Program):
    def __init__(self, world, interval_ms=-1):
        super().__init__(world, [PROGRAMS / "referee", world.board_dir, interval_ms])
        self._words, self._silenced = [world.word() for _ in range(3)], None

    def members(self):
        return {member["pid"]: member for member in self("look")["members"]}

    def until(self, condition, what):
        try:
            return until(condition, self.timeout, what)
        except TimeoutError as error:
            raise AssertionError(f"{error}\nthe board: {self('look')}\n{self.errors}") from None

    def silence(self, program):
        self._silenced = program.pid
        self(f"silence {program.pid}")

    def _see_one_waiting(self):
        """Not by its PID, which is another in a container."""
        return any(each["status"] == "waiting" and each["pid"] != self._silenced for each in self("look")["members"])

    def see_gated(self, first, second):
        """With one permit and no `max_wait` in reach: one holds, the other waits for it, and then runs."""
        first(), second()  # Work from before would contend, and could rightly end the first one's turn.
        for _ in range(10):
            before = self("look")
            if self._second_waits(first, second):
                return
            # The first rightly loses its permit if it stands aside to evict, or is preempted by one not yet known dead.
            after = self("look")
            evicted = before["pressed"] or after["pressed"] or before["asked"] != after["asked"]
            if not evicted and len(before["members"]) == len(after["members"]):
                break
        raise AssertionError(f"two survivors ran on one permit: {after}")

    def _second_waits(self, first, second):
        running, release, ran = self._words
        for word in self._words:
            word.set(0)
        first.send(f"hold {running} {release}", "sync")
        self.until(lambda: running.value, "a survivor to get the permit")
        second.send(f"signal {ran}", "sync")
        self.until(lambda: ran.value or self._see_one_waiting(), "one to wait")
        waited = not ran.value
        release.set()
        first(), second()
        assert ran.value
        return waited

    def see_clean(self, *survivors):
        """The board lists just these, at rest, and nothing is held or kept for anybody."""

        def clean():
            members = self.members()
            states = {(each["status"], each["open"], each["bypass"], each["claims"]) for each in members.values()}
            return set(members) == {each.pid for each in survivors} and states <= {("idle", 1, 0, 0)}

        self.until(clean, "a clean board")
