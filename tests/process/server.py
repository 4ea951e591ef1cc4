"""A machine with real Unix users, in namespaces: it has its own /etc, /run, /home, /opt, /var/log and /dev/shm."""

import json
import os
import shlex
import shutil

import pytest
from faults import KERNELS, Program
from gating import PROGRAMS
from harness import BUILD, PRELOAD, SIM
from process.test_namespaces import need

UIDS = {"root": 0, "svc": 990, "alice": 64101, "bob": 64102, "carol": 64103}
CUGATE, LIBRARY = "/opt/cugate/bin/cugate", "/opt/cugate/lib/libcugate.so"
# Each is mounted before anything is written to it, and the script stops at the first failure.
BOOT = """
    mount --bind {shm} {kept}
    for folder in /run /home /opt /var/log /dev/shm; do mount -t tmpfs -o mode=755 none $folder; done
    mount --bind {etc} /etc
    chmod 1777 /dev/shm
    mount --move {kept} "$(mkdir /dev/shm/test && echo /dev/shm/test)"
    install -D -t /opt/cugate/bin {programs}
    install -D -t /opt/cugate/lib {libraries}
    for user in {users}; do install -d -m 700 -o $user /home/$user; done
    echo ready
    exec sleep infinity
"""


class Server:
    """All its users share one simulated GPU. `root` is its files, as seen from outside."""

    def __init__(self, world):
        if os.geteuid() != 0:
            pytest.skip("needs root")
        self.world, self._programs = world, []
        unshare = need(world, "unshare", "--mount", "--net", "--propagation", "private")
        places = {"etc": self._make_etc(), "shm": world.shm, "kept": world.home}
        files = {
            "programs": [BUILD / "bin/cugate", PROGRAMS / "actor"],
            "libraries": [PRELOAD, SIM / "libcuda.so.1", SIM / "libnvidia-ml.so.1", KERNELS],
        }
        words = {name: shlex.join(map(str, paths)) for name, paths in files.items()}
        script = BOOT.format(
            **words, **{name: shlex.quote(str(path)) for name, path in places.items()}, users=" ".join(UIDS)
        )
        (world.sim_dir / "machine-2").touch()
        (world.sim_dir / "slices").touch()
        for path in (world.shm, world.shm / "words", world.sim_dir, *world.sim_dir.iterdir()):
            path.chmod(0o777)
        self._init = world.spawn(*unshare, "sh", "-ec", script)
        assert self._init.stdout.readline() == "ready\n", self._init.stderr.read()
        self.root = world.path.joinpath(f"/proc/{self._init.pid}/root")

    def _make_etc(self):
        for folder in ("profile.d", "systemd/system"):
            (self.world.path / "etc" / folder).mkdir(parents=True)
        etc = self.world.path / "etc"
        shells = {name: "/usr/sbin/nologin" if name == "svc" else "/bin/sh" for name in UIDS}
        files = {
            "passwd": [f"{name}:x:{uid}:{uid}::/home/{name}:{shells[name]}" for name, uid in UIDS.items()],
            "group": [f"{name}:x:{uid}:" for name, uid in UIDS.items()] + ["lab:x:64100:alice,bob"],
            "nsswitch.conf": ["passwd: files", "group: files"],
            "login.defs": [],
            "profile": ['for script in /etc/profile.d/*.sh; do if [ -r "$script" ]; then . "$script"; fi; done'],
        }
        for name, lines in files.items():
            (etc / name).write_text("".join(f"{line}\n" for line in lines))
        shutil.copy("/etc/ld.so.cache", etc)
        for path in (etc, *etc.rglob("*")):
            path.chmod(0o755 if path.is_dir() else 0o644)
        return etc

    def login(self, user, umask="077", **changes):
        """A prefix that runs a command as a user who has just logged in."""
        env = {
            "HOME": f"/home/{user}",
            "PATH": "/opt/cugate/bin:/usr/bin:/bin",
            "LC_ALL": "C.UTF-8",
            "TERM": "screen",
            "LD_LIBRARY_PATH": "/opt/cugate/lib",
            "CUGATE_SIM_DIR": "/dev/shm/test/sim",
            "PUPPET_WORDS": "/dev/shm/test/words",
            "ACTOR_KERNELS": f"/opt/cugate/lib/{KERNELS.name}",
        }
        enter = ["nsenter", f"--target={self._init.pid}", "--mount", "--net"]
        become = ["setpriv", f"--reuid={user}", f"--regid={user}", "--init-groups"]
        variables = [f"{name}={value}" for name, value in (env | changes).items()]
        return [*enter, *become, "sh", "-c", f'umask {umask}; exec "$@"', "sh", "env", "-i", *variables]

    def run(self, user, *command, status=0, **env):
        done = self.world.run(*self.login(user, **env), *command)
        assert done.returncode == status, done.stdout + done.stderr
        return done

    def shell(self, script):
        return self.run("root", "sh", "-ec", script, umask="022").stdout

    def cugate(self, user, *words, **options):
        return self.run(user, CUGATE, *words, **options)

    def set_up(self, *flags, **options):
        return self.cugate("root", "setup", "--yes", *flags, **options)

    def start(self, user, *script, **env):
        """An actor that has opened the GPU. `errors` has the stderr of all."""
        program = Program(self.world, [*self.login(user, LD_PRELOAD=LIBRARY, **env), "actor", "open", *script])
        self._programs.append(program)
        program("sync")
        return program

    def processes(self, user="root"):
        [gpu] = json.loads(self.cugate(user, "status", "--json").stdout)["gpus"]
        return {process["pid"]: process for process in gpu["processes"]}

    def close(self):
        for program in self._programs:
            program.kill()
