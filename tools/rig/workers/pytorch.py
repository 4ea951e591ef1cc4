"""What the PyTorch workers share. Weights and inputs are random: only the shape of the work matters."""
# mypy: disable-error-code="import-not-found"

import gc
from collections.abc import Callable

import torch

from tools.rig.child import Json
from tools.rig.workers.driver import Driver

Step = Callable[[], object]


def begin() -> None:
    torch.manual_seed(0)
    # A context from the start puts the process on the board before any neighbour builds its graphs.
    torch.zeros(1, device="cuda")
    synchronize()


def describe() -> Json:
    return Driver().describe() | {"torch": torch.__version__}


def synchronize() -> None:
    torch.cuda.current_stream().synchronize()


def settle() -> None:
    """After loading: a full collection over PyTorch's objects would show up as a 100 ms request."""
    torch.cuda.synchronize()
    gc.collect()
    gc.freeze()


def upload(size: int) -> Step:
    """An asynchronous copy from pinned memory, on the current stream."""
    source = torch.empty(size, dtype=torch.uint8, device="cpu", pin_memory=True)
    target = torch.empty(size, dtype=torch.uint8, device="cuda")
    return lambda: target.copy_(source, non_blocking=True)


def in_order(*steps: Step) -> Step:
    return lambda: [step() for step in steps]


def as_graph(step: Step) -> Step:
    side = torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        for _ in range(3):
            step()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=side):
        step()

    # The graph holds bare addresses. `step` owns the tensors behind them, so it must live as long.
    def replay(_owner: Step = step) -> None:
        graph.replay()

    return replay
