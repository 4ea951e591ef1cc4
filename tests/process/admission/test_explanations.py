"""What a process is told when it does not get memory. The GPU has 8 GiB."""

import pytest
from memory import NO_ROUNDS, OUT_OF_MEMORY, program


@pytest.fixture(autouse=True)
def _no_rounds(world):
    world.config(NO_ROUNDS)


def fail_twice(puppet, size):
    assert puppet(f"try_alloc({size}), try_alloc({size})") == (OUT_OF_MEMORY, OUT_OF_MEMORY)
    return puppet.stderr.splitlines()


def test_one_line_names_the_holders_and_the_flags(world):
    holders = [program(world, f"fill({size})", script=f"job{i}.py") for i, size in enumerate([1, 3, 1, 1, 1])]
    (line,) = fail_twice(program(world), "2 * GiB")
    assert line.startswith(f"cugate: 2.0 GiB did not fit on cugate simulated GPU: job1.py (pid {holders[1].pid}) holds")
    assert "2 more hold 2.0 GiB" in line and "--queue" in line and "--spill" in line


def test_spill_is_not_advised_for_a_program_without_cugate(world):
    program(world, "fill(7)", preload=False)
    (line,) = fail_twice(program(world), "2 * GiB")
    assert "programs without cugate hold 7.0 GiB" in line and "--queue" in line and "--spill" not in line


def test_nothing_is_said_where_no_neighbour_is_the_cause(world):
    puppet = program(world, "fill(7)")
    assert fail_twice(puppet, "2 * GiB") == []
    program(world, "cu.alloc(512 * MiB)")
    assert fail_twice(puppet, "2 * GiB") == []


@pytest.mark.parametrize("group", ["", "sweep"])
def test_a_limit_is_named_with_its_group_and_origin(world, group):
    (line,) = fail_twice(program(world, CUGATE_MEMORY_LIMIT="1GiB", CUGATE_GROUP=group), "2 * GiB")
    assert "2.0 GiB would pass the memory_limit of 1.0 GiB" in line and line.endswith("(CUGATE_MEMORY_LIMIT)")
    assert ('the group "sweep"' in line) == bool(group)
