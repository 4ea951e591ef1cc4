"""With `trace = true`, the program's own profiler still gets CUPTI, and cugate says where its trace ends."""

import sys
from pathlib import Path

from tools.rig.rig import Gate

PROGRAM = [sys.executable, str(Path(__file__).parent / "programs/profiled.py")]


def test_torch_profiler_beside_trace(rig, figure):
    children = {
        order: rig.start(f"profiler-{order}", [*PROGRAM, order], Gate(order, settings={"defaults.trace": "true"}))
        for order in ("after", "before")
    }
    for order, child in children.items():
        [outcome] = child.finish(60)
        ours = sum(record["count"] for record in rig.records(child, "kernel"))
        said = [record["message"] for record in rig.records(child, "warning")]
        figure(f"{order} the first call: torch.profiler saw {outcome['seen']} kernels, cugate {ours}, and said {said}")
        assert outcome["result"] == 21 * 1024
        assert outcome["seen"] >= 20, order
        assert any("kernels are not traced" in message for message in said), order
        if any("from here on" in message for message in said) and order == "after":
            assert ours >= 2, "the kernels from before the profiler are missing"
