"""A machine with real Unix users and an /etc of its own."""

import os
import shutil
import textwrap

import memory
import pytest
from harness import BUILD

STUDENTS = 64200
USERS = {"svc": 64201, "alice": 64202, "bob": 64203}


class Lab:
    """alice and bob are in the group `students`. Each has a config of their own."""

    def __init__(self, world):
        self.world, self.etc = world, world.shm / "etc"
        (self.etc / "cugate").mkdir(parents=True)
        shutil.copy("/etc/ld.so.cache", self.etc)
        (self.etc / "nsswitch.conf").write_text("passwd: files\ngroup: files\n")
        (self.etc / "passwd").write_text("".join(f"{name}:x:{id}:{id}::/:/bin/sh\n" for name, id in USERS.items()))
        (self.etc / "group").write_text(f"students:x:{STUDENTS}:\n")
        for name in USERS:
            self.config(name, "")
        world.log_dir = world.shm / "logs"
        world.log_dir.mkdir()
        world.env["CUGATE_LOG_DIR"] = str(world.log_dir)
        for path in (world.shm, world.log_dir, world.board_dir, world.sim_dir):
            path.chmod(0o1777)
        if os.geteuid() != 0 or not shutil.which("setpriv") or world.run(*self.prefix("alice"), "true").returncode != 0:
            pytest.skip("needs root, setpriv and a mount namespace")

    def prefix(self, user):
        """The user may open any file, since the build may lie where only root can read."""
        ids = [f"--reuid={USERS[user]}", f"--regid={USERS[user]}"]
        ids += ["--clear-groups" if user == "svc" else f"--groups={STUDENTS}"]
        mount = ["unshare", "--mount", "sh", "-ec", f'mount --bind {self.etc} /etc; exec "$@"', "sh"]
        return [*mount, "setpriv", *ids, "--inh-caps=+dac_override", "--ambient-caps=+dac_override"]

    def config(self, name, text):
        """Replaces a user's file, or with "config" the site's."""
        draft = self.etc / "draft"
        draft.write_text(textwrap.dedent(text))
        draft.replace(self.etc / f"cugate/{name}.toml")

    def site(self, text):
        self.config("config", text)

    def options(self, user):
        return {"prefix": self.prefix(user), "CUGATE_CONFIG": f"/etc/cugate/{user}.toml"}

    def start(self, user, code="", context=True, **env):
        """A puppet under a bare preload, with a stream `s` if it has a context."""
        code = ("s = cu.stream()\n" if context else "") + code
        return memory.program(self.world, code, context, **self.options(user) | env)

    def cugate(self, user, *args, **env):
        command = [*self.prefix(user), BUILD / "bin/cugate", *args]
        return self.world.run(*command, CUGATE_CONFIG=f"/etc/cugate/{user}.toml", **env)
