"""The batch programs: ResNet-50 in four styles, two jobs that fill the GPU, and one that mostly waits for its CPU."""
# mypy: disable-error-code="import-not-found, import-untyped"

import functools
import time
from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from tools.rig.child import Json
from tools.rig.workers import pytorch
from tools.rig.workers.protocol import build_each, obey, repeat, stand_by
from tools.rig.workers.pytorch import Step


def training(model: Any, inputs: Any, classes: int) -> Step:
    labels = torch.randint(classes, inputs.shape[:1])
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-4, momentum=0.9)

    def step() -> None:
        optimizer.zero_grad(set_to_none=True)
        with torch.autocast("cuda", torch.bfloat16, cache_enabled=False):
            loss = nn.functional.cross_entropy(model(inputs), labels)
        loss.backward()
        optimizer.step()

    return step


@functools.cache
def resnet(batch: int) -> Step:
    import torchvision  # takes seconds, which the other jobs are spared

    return training(torchvision.models.resnet50(), torch.randn(batch, 3, 224, 224), 1000)


def perceptron(width: int, depth: int, batch: int) -> Step:
    layers = [part for _ in range(depth) for part in (nn.Linear(width, width), nn.LayerNorm(width), nn.GELU())]
    return training(nn.Sequential(*layers), torch.randn(batch, width), width)


def product() -> Step:
    """One kernel, which takes about 74 ms on an H100."""
    left, right, result = (torch.randn(12288, 12288) for _ in range(3))
    return lambda: torch.mm(left, right, out=result)


_JOBS: dict[str, Callable[[], Step]] = {
    "eager": lambda: resnet(192),
    "unsynced": lambda: resnet(192),
    "graph": lambda: resnet(128),
    "uploading": lambda: pytorch.in_order(pytorch.upload(1 << 30), resnet(192)),
    "long": product,
    "gpu-bound": lambda: perceptron(4096, 8, 8192),
    "launch-bound": lambda: perceptron(128, 8, 32),
}


class Trainers:
    def __init__(self) -> None:
        pytorch.begin()
        self._steps: dict[str, Step] = {}

    def describe(self) -> Json:
        return pytorch.describe()

    def load(self, names: list[str], go_on: bool = False) -> Json:
        # Capture empties PyTorch's cache, so the graph goes before the jobs that warm it.
        answer = build_each(sorted(names, key=lambda name: name != "graph"), self._build, go_on)
        pytorch.settle()
        return answer

    def train(self, name: str) -> Json:
        """Runs until `stop`, and gives the moments at which its steps ended on the GPU."""
        if name in ("unsynced", "gpu-bound"):
            return self._train_unsynced(name)

        def step() -> None:
            self._steps[name]()
            pytorch.synchronize()

        return repeat(step)

    def kernel_lengths(self, name: str) -> Json:
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
            self._steps[name]()
            torch.cuda.synchronize()
        on_gpu = (event for event in profile.events() if event.device_type == torch.autograd.DeviceType.CUDA)
        kernels = [event for event in on_gpu if not event.name.startswith(("Memcpy", "Memset", "Optimizer"))]
        return {"kernels": [(event.name, event.time_range.elapsed_us()) for event in kernels]}

    def _build(self, name: str) -> None:
        with torch.device("cuda"):
            step = _JOBS[name]()
        self._steps[name] = pytorch.as_graph(step) if name == "graph" else step
        for _ in range(3):
            self._steps[name]()

    def _train_unsynced(self, name: str) -> Json:
        events = []

        def mark() -> None:
            events.append(torch.cuda.Event(enable_timing=True))
            events[-1].record()

        def step() -> None:
            self._steps[name]()
            mark()

        # The announcement comes before the first step has ended, so that step counts too.
        mark()
        repeat(step)
        pytorch.synchronize()
        now = time.monotonic()
        return {"boundaries": [now - event.elapsed_time(events[-1]) / 1000 for event in events]}


if __name__ == "__main__":
    stand_by()
    obey(Trainers())
