"""Stream and kernel priorities."""

import pytest
from gating import ready
from harness import until


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ("", [0, -1, -5]),
        ('priority = "high"', [-2, -3, -5]),
        ('priority = "high"\nstream_priority = "keep"', [0, -1, -5]),
        ('stream_priority = "high"', [-2, -3, -5]),
        ("stream_priority = -1", [-1, -2, -5]),
        ('streams = [{ index = "1-2", priority = -4 }]', [0, -4, -4]),
    ],
)
def test_streams_report_their_remapped_priority_and_keep_their_flags(world, settings, expected):
    world.config(f"[defaults]\n{settings}")
    puppet = world.start()
    puppet("cu.context(); assert cu.cuStreamCreate(None, 0); made = [cu.stream(), cu.stream(-1, 0), cu.stream(-100)]")
    assert puppet("[cu.priority(s) for s in made]") == expected
    assert puppet("[cu.get('cuStreamGetFlags', s, kind=ctypes.c_uint, at=1) for s in made]") == [1, 0, 1]


def test_many_remapped_streams_are_summed_in_the_log(world):
    puppet = ready(world, CUGATE_PRIORITY="high")
    puppet("for _ in range(499): cu.stream()")
    assert puppet.exit() == 0
    records = world.logs("stream", requested=0, priority=-2)
    assert sum(record["count"] for record in records) == 500
    assert len(records) < 50


@pytest.mark.parametrize(
    "call", ["cuLaunchKernel", "cuLaunchKernel_ptsz", "cuLaunchKernelEx", "cuLaunchCooperativeKernel"]
)
def test_a_kernels_rule_reaches_the_default_stream(world, call):
    world.config('[defaults]\nkernels = [{ match = "nccl*", priority = "high" }]')
    puppet = ready(world)
    puppet(f"for name in ('compute', '_Z13ncclDevKernelILi1EEvPf') * 2: cu.launch(name, via='{call}'); cu.sync()")
    stream = 2 if call.endswith("_ptsz") else 0
    assert [(kernel.priority, kernel.stream) for kernel in world.journal()] == [(0, stream), (-2, stream)] * 2
    (record,) = until(lambda: world.logs("stream"))
    assert (record["kernel"], record["match"]) == ("ncclDevKernel<1>(float*)", "nccl*")


def test_a_launchs_own_priority_moves_with_the_streams(world):
    puppet = ready(world, CUGATE_PRIORITY="high")
    puppet("cu.launch('k', stream=s); cu.launch('k', stream=s, attributes={cu.PRIORITY: -1}); cu.sync()")
    assert [kernel.priority for kernel in world.journal()] == [-2, -3]
