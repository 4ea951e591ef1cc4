"""A PyTorch worker that fills the GPU. It knows nothing of cugate, and has no context until it is asked for something."""
# mypy: disable-error-code="import-not-found"

import random
import time

import torch

from tools.rig.child import Json
from tools.rig.workers.protocol import obey

_MIB, _GIB = 1 << 20, 1 << 30


def _tensor(size: float) -> "torch.Tensor | None":
    try:
        return torch.empty(int(size) // 4, dtype=torch.float32, device="cuda").zero_()
    except torch.cuda.OutOfMemoryError:
        return None


def _multiply() -> bool:
    ones = torch.ones(1024, 1024, device="cuda")
    return bool((ones @ ones).max().item() == 1024)


def _allocator() -> str:
    backend = str(torch.cuda.get_allocator_backend())
    expands = backend == "native" and any(segment["is_expandable"] for segment in torch.cuda.memory_snapshot())
    return "expandable_segments" if expands else backend


class Hoarder:
    def imported(self) -> Json:
        return {}

    def begin(self) -> Json:
        right = _multiply()
        torch.zeros(_MIB, device="cuda").mul_(2)
        torch.cuda.synchronize()
        self._total = torch.cuda.mem_get_info()[1]
        return {"right": right, "totals": [self._total, torch.cuda.get_device_properties(0).total_memory]}

    def cache(self, share: float) -> Json:
        """Leaves that share of the GPU in PyTorch's cache."""
        tensors = [_tensor(_GIB) for _ in range(round(self._total * share / _GIB))]
        torch.cuda.synchronize()
        del tensors
        return {"share": torch.cuda.memory_reserved() / self._total}

    def take(self, share: float) -> Json:
        start = time.monotonic()
        got = _tensor(self._total * share) is not None
        torch.cuda.synchronize()
        return {"got": got, "seconds": time.monotonic() - start}

    def hold(self, share: float) -> Json:
        """Grows to that share of the GPU, a GiB at a time. Each tensor is filled with its own number."""
        start = time.monotonic()
        count = round(self._total * share / _GIB)
        self._held = [torch.full((_GIB // 4,), index, dtype=torch.int32, device="cuda") for index in range(count)]
        torch.cuda.synchronize()
        return {"seconds": time.monotonic() - start}

    def check(self, passes: int = 1) -> Json:
        """Reads all that it holds, that many times."""
        start = time.monotonic()
        right = all(
            tensor.min().item() == tensor.max().item() == index
            for _ in range(passes)
            for index, tensor in enumerate(self._held)
        )
        return {"right": right, "seconds": time.monotonic() - start}

    def job(self, share: float, passes: int) -> Json:
        self.begin()
        self.hold(share)
        return self.check(passes)

    def release(self) -> Json:
        torch.cuda.empty_cache()
        return {}

    def exhaust(self) -> Json:
        """Runs out of memory again and again, with holes in between."""
        seen = self.begin()
        dice = random.Random(0)
        tensors: list[torch.Tensor] = []
        for _ in range(3):
            for largest in (700 * _MIB, 40 * _MIB):
                while (tensor := _tensor(dice.randint(_MIB // 4, largest))) is not None:
                    tensors.append(tensor)
            torch.cuda.synchronize()
            time.sleep(0.02)  # for whoever watches the GPU
            del tensors[::2]
        tensors.clear()
        return seen | {"right": seen["right"] and _multiply(), "allocator": _allocator()}

    def crowded(self) -> Json:
        """Works with 95% of the GPU in use. Its kernels are bound by memory, whose clock does not drift."""
        work = torch.zeros(_GIB // 4, device="cuda")
        ballast = _tensor(torch.cuda.mem_get_info()[0] - 0.05 * self._total)
        assert ballast is not None
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(25):
            for _ in range(24):
                work.mul_(2)
            torch.cuda.synchronize()
        seconds = time.perf_counter() - start
        del work, ballast
        return self.release() | {"seconds": seconds}

    def search(self) -> Json:
        """Finds the largest batch by doubling and then halving."""
        fits, too_large, share, failures = 0.0, None, 0.1, 0
        start = time.perf_counter()
        for _ in range(9):
            if (batch := _tensor(self._total * share)) is None:
                too_large, failures = share, failures + 1
            else:
                fits = share
                for _ in range(4):
                    batch.mul_(2)
            del batch
            torch.cuda.synchronize()
            torch.cuda.empty_cache()
            share = 2 * share if too_large is None else (fits + too_large) / 2
        assert failures
        return {"seconds": time.perf_counter() - start}


if __name__ == "__main__":
    obey(Hoarder())
