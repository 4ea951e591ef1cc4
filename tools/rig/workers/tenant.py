"""A PyTorch worker with a model of a given size, all of which every answer reads. It knows nothing of cugate."""
# mypy: disable-error-code="import-not-found"

import time

import torch

from tools.rig.child import Json
from tools.rig.workers import pytorch
from tools.rig.workers.protocol import obey

_WIDTH = 8192
_BATCH = 2048


class Tenant:
    def begin(self) -> Json:
        """Loads every kernel, and makes cuBLAS's workspace."""
        pytorch.begin()
        self._input = torch.randn(_BATCH, _WIDTH, dtype=torch.float16, device="cuda")
        self.load(1)
        self.answer()
        self.work(1)
        self._layers: list[torch.Tensor] = []
        torch.cuda.empty_cache()
        pytorch.settle()
        return {}

    def load(self, size: int) -> Json:
        torch.manual_seed(1)
        start, count = time.perf_counter(), max(1, size // (2 * _WIDTH**2))
        self._layers = [
            torch.empty(_WIDTH, _WIDTH, dtype=torch.float16, device="cuda").normal_(0, 2 * _WIDTH**-0.5)
            for _ in range(count)
        ]
        pytorch.synchronize()
        return {"seconds": time.perf_counter() - start, "bytes": count * 2 * _WIDTH**2}

    def _forward(self, rows: int) -> str:
        values = self._input[:rows]
        for layer in self._layers:
            values = (values @ layer).tanh_()
        return float(values[:8].float().sum().item()).hex()

    def answer(self) -> Json:
        start = time.perf_counter()
        return {"value": self._forward(8), "seconds": time.perf_counter() - start}

    def work(self, steps: int) -> Json:
        start = time.perf_counter()
        return {"values": sorted({self._forward(_BATCH) for _ in range(steps)}), "seconds": time.perf_counter() - start}


if __name__ == "__main__":
    obey(Tenant())
