"""A batch job whose results pile up on the GPU."""
# mypy: disable-error-code="import-not-found"

import time

import torch

from tools.rig.child import Json
from tools.rig.workers import pytorch
from tools.rig.workers.protocol import obey

_STEPS = 24


class Embedder:
    def __init__(self) -> None:
        pytorch.begin()
        self._weights = torch.randn(8192, 8192, dtype=torch.bfloat16, device="cuda")
        self._weights @ self._weights
        self._results: list[object] = []

    def look(self) -> Json:
        """A first reading of free memory empties idle caches, so it comes before the notebook has one."""
        return {"free": torch.cuda.mem_get_info()[0]}

    def grow(self, until_used: float, seconds: float) -> Json:
        """Goes on until the whole GPU would be that full, if nobody gave anything back."""
        free, total = torch.cuda.mem_get_info()
        piece = max(1, int(until_used * total - (total - free)) // _STEPS)
        start = time.monotonic()
        for step in range(_STEPS):
            self._results.append(torch.empty(piece, dtype=torch.uint8, device="cuda"))
            for _ in range(20):
                self._weights @ self._weights
            pytorch.synchronize()
            time.sleep(max(0, start + seconds * (step + 1) / _STEPS - time.monotonic()))
        return {}


obey(Embedder())
