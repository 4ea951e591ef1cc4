"""What every kind of install must do. test_install.py applies it to `cmake --install`, and tests/package/ to the rest."""

import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from harness import BUILD, ROOT

USER = """
#include <cugate/cugate.h>
static void evict(const cugate_pressure *pressure, void *user) { (void)pressure; (void)user; }
int main(void) { return cugate_add_evictor(evict, 0) > 0 ? 10 : 20; }
"""


def call(*command, **options):
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@dataclass
class Install:
    prefix: Path
    again: Callable[[], object]  # installs the same over it
    python: Path | None = None  # one that has the module in its own site-packages

    @property
    def command(self):
        return self.prefix / "bin/cugate"

    def start_cache(self, world):
        """The Python example, with nothing of the checkout or the build in reach."""
        world.env.pop("LD_LIBRARY_PATH", None)
        example = shutil.copy(ROOT / "examples/python/callback.py", world.path)
        path = None if self.python else self.prefix / "lib/python3/dist-packages"
        python = self.python or sys.executable
        cache = world.spawn(self.command, "run", "--simulate", "--", python, example, PYTHONPATH=path)
        assert cache.stdout.readline() == "cached 4096 MiB under cugate\n", cache.communicate()
        return cache

    def evict_and_end(self, world, cache):
        assert world.run(self.command, "evict", cache.pid).returncode == 0
        assert cache.stdout.readline().endswith("dropped 4096 MiB\n")
        assert (cache.communicate(), cache.returncode) == (("", ""), 0)

    def members(self, world):
        (gpu,) = (
            gpu for gpu in json.loads(world.run(self.command, "status", "--json").stdout)["gpus"] if gpu["processes"]
        )
        return {process["pid"] for process in gpu["processes"]}


def mapped(program):
    return Path(f"/proc/{program.pid}/maps").read_text()


class AnyInstall:
    """Needs a fixture `install`."""

    def test_a_program_runs_on_its_files_alone(self, world, install):
        cache = install.start_cache(world)
        files = mapped(cache)
        assert f"{install.prefix}/lib/libcugate.so\n" in files
        assert f"{install.prefix}/lib/cugate/sim/libcuda.so.1\n" in files
        assert str(BUILD) not in files
        assert install.members(world) == {cache.pid}
        install.evict_and_end(world, cache)

    def test_doctor_and_env_find_its_files(self, world, install):
        world.env.pop("LD_LIBRARY_PATH")
        doctor = world.run(install.command, "doctor", "--simulate")
        assert doctor.returncode == 0, doctor.stdout + doctor.stderr
        assert f"{install.prefix}/lib/libcugate.so" in world.run(install.command, "env").stdout

    def test_a_link_to_the_command_finds_the_library(self, world, install):
        (world.path / "link").symlink_to(install.command)
        assert world.run("./link", "run", "printenv", "LD_PRELOAD").stdout == f"{install.prefix}/lib/libcugate.so\n"

    def test_an_upgrade_leaves_a_running_program_alone(self, world, install):
        world.config('[memory]\nthreshold = "100%"\ntarget = "100%"')
        old = install.start_cache(world)
        install.again()
        assert "libcugate.so (deleted)\n" in mapped(old), "it was not replaced, or was overwritten in place"
        new = install.start_cache(world)
        assert install.members(world) == {old.pid, new.pid}
        install.evict_and_end(world, old)

    def test_cmake_finds_the_header(self, world, install):
        (world.path / "user.c").write_text(USER)
        (world.path / "CMakeLists.txt").write_text("""
            cmake_minimum_required(VERSION 3.16)
            project(user C)
            find_package(cugate 99 QUIET)
            if(cugate_FOUND)
              message(FATAL_ERROR "any version is accepted")
            endif()
            find_package(cugate 0.1 REQUIRED)
            add_executable(user user.c)
            target_link_libraries(user PRIVATE cugate::cugate)
            file(WRITE preload ${cugate_PRELOAD})
        """)
        call(
            "cmake", "-B", "out", f"-DCMAKE_PREFIX_PATH={install.prefix}", "-DCMAKE_C_COMPILER_WORKS=ON", cwd=world.path
        )
        call("cmake", "--build", "out", cwd=world.path)
        assert world.run("out/user").returncode == 20
        assert world.run("out/user", LD_PRELOAD=(world.path / "preload").read_text()).returncode == 10

    def test_pkg_config_finds_the_header(self, world, install):
        def ask(*question):
            return world.run("pkg-config", *question, "cugate", PKG_CONFIG_PATH=install.prefix / "lib/pkgconfig").stdout

        call("cc", "-xc", "-", "-o", world.path / "user", *ask("--cflags", "--libs").split(), input=USER)
        assert world.run("./user").returncode == 20
        assert world.run("./user", LD_PRELOAD=ask("--variable=preload").strip()).returncode == 10
        assert f"cugate {ask('--modversion')}" == call(install.command, "--version")

    def test_man_finds_the_page(self, world, install):
        page = world.run("man", "--warnings", "cugate", MANPATH=install.prefix / "share/man", MANWIDTH=80)
        assert (page.returncode, page.stderr) == (0, "")
        assert "--memory-limit SIZE" in page.stdout

    def test_the_manual_has_what_it_links_to(self, install):
        manual = install.prefix / "share/doc/cugate"
        links = [
            page.parent / target
            for page in manual.rglob("*.md")
            for target in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text())
        ]
        assert manual / "docs/../examples/slurm/task-prolog" in links
        assert [link for link in links if not link.exists()] == []
        assert os.access(manual / "examples/slurm/task-prolog", os.X_OK)

    def test_the_shells_and_the_administrator_have_their_files(self, install):
        share = install.prefix / "share"
        assert (share / "bash-completion/completions/cugate").is_file()
        assert (share / "fish/vendor_completions.d/cugate.fish").is_file()
        assert list(share.glob("zsh/*/_cugate"))
        assert "\nd /run/cugate 2770 root cugate -\n" in (share / "cugate/tmpfiles.d/cugate.conf").read_text()
