"""Fixtures for the tests that run real processes. See docs/simulator.md."""

import pytest
from fixtures import terminal, world  # noqa: F401 - pytest finds them here

pytest.register_assert_rewrite("installed", "server")


@pytest.fixture
def server(world):  # noqa: F811
    from server import Server

    made = Server(world)
    yield made
    made.close()
