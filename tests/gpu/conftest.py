"""Fixtures of the GPU tests, and the table of measured figures that ends their output."""

import signal
from pathlib import Path

import pytest

from tools.rig.child import Failure
from tools.rig.rig import Rig

FIGURES = pytest.StashKey[list]()


def pytest_addoption(parser):
    parser.addoption("--build", type=Path, help="the directory that cugate was built in")
    parser.addoption("--keep", type=Path, help="a directory for cugate's logs and the programs' stderr")


def pytest_configure(config):
    config.stash[FIGURES] = []


@pytest.fixture(scope="session")
def whole_rig(pytestconfig):
    build, keep = pytestconfig.getoption("build", None), pytestconfig.getoption("keep", None)
    if not build:
        pytest.skip("needs a GPU: use tests/gpu/run")
    # A time limit from outside then ends the children and prints the results so far, as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with Rig(build) as rig:
        yield rig
        if keep:
            rig.stop()
            rig.archive(keep / "gpu-test-logs")


@pytest.fixture
def rig(whole_rig):
    """For a test that has the GPU to itself."""
    yield whole_rig
    whole_rig.stop()


@pytest.fixture
def figure(request):
    return lambda text: request.config.stash[FIGURES].append((request.node.name.removeprefix("test_"), text))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(call):
    report = yield
    # The child's stderr says what went wrong. The frames that waited for it do not.
    if call.excinfo and call.excinfo.errisinstance(Failure):
        report.longrepr = str(call.excinfo.value)
    return report


def pytest_terminal_summary(terminalreporter, config):
    if figures := config.stash[FIGURES]:
        terminalreporter.section("measured")
        width = max(len(name) for name, _ in figures)
        for name, text in figures:
            terminalreporter.line(f"{name:{width}}  {text}")
