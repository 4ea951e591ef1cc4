"""A real terminal."""

import re
import shlex

import pytest
from harness import BUILD, until

COLOUR = re.compile(r"\x1b\[(?:\d+;)*[349][0-8][;m]")


class Terminal:
    """A tmux server of its own, with top in its one pane."""

    def __init__(self, world):
        self.world = world

    def tmux(self, *words, **env):
        result = self.world.run("tmux", "-u", "-f", "/dev/null", "-S", self.world.shm / "tmux", *words, **env)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def open(self, width=80, height=24, top=(BUILD / "bin/cugate", "top"), **env):
        command = f"{shlex.join(map(str, top))} --every 100ms; echo exit status $?; read -r _"
        env = {"LC_ALL": "C.UTF-8", "NO_COLOR": None, "SHELL": "/bin/sh", "TMUX": None} | env
        self.tmux("new-session", "-d", "-x", width, "-y", height, command, **env)
        self.shows("q quit")

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def screen(self, *flags):
        return self.tmux("capture-pane", "-p", *flags)

    def shows(self, pattern):
        try:
            return until(lambda: re.search(pattern, self.screen(), re.MULTILINE))
        except TimeoutError:
            pytest.fail(f"no {pattern!r} in:\n{self.screen()}")

    def shows_order(self, *puppets):
        self.shows(".*\n".join(rf"^[> ] *{puppet.pid} " for puppet in puppets))
