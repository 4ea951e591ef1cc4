"""`cmake --install`, of the ordinary build."""

import ctypes
import os
import re

import pytest
from harness import BUILD, until
from installed import AnyInstall, Install, call


def install_in(prefix, **variables):
    """By component, which spares the install_manifest.txt of a real install."""
    for component in ("cugate", "links", "python"):
        call("cmake", "--install", BUILD, "--prefix", prefix, "--component", component, env=os.environ | variables)


@pytest.fixture(scope="module")
def install(tmp_path_factory):
    """Staged as a distribution would, and so not where it was told that it would be."""
    stage = tmp_path_factory.mktemp("stage")
    install_in("/opt/cugate", DESTDIR=str(stage))
    prefix = stage / "opt/cugate"
    return Install(prefix, lambda: install_in(prefix))


class TestCMakeInstall(AnyInstall):
    def test_a_file_that_programs_load_is_replaced_by_rename(self, install):
        libc = ctypes.CDLL(None)
        modified, created, deleted, moved_here = 0x2, 0x100, 0x200, 0x80
        for events, expected in ((modified | created | deleted, set()), (moved_here, {b"cugate", b"libcugate.so"})):
            with open(libc.inotify_init1(os.O_NONBLOCK), "rb") as watch:
                for folder in ("bin", "lib"):
                    assert libc.inotify_add_watch(watch.fileno(), bytes(install.prefix / folder), events) > 0
                install.again()
                assert set(re.findall(rb"\0(cugate|libcugate\.so)\0", watch.read() or b"")) == expected

    def test_nothing_is_left_of_the_staging(self, install):
        assert not list(install.prefix.rglob(".*"))
        manifest = until((BUILD / "install_manifest_cugate.txt").read_text)  # another worker may be rewriting it
        assert "/lib/libcugate.so\n" in manifest
        assert ".cugate-new" not in manifest
