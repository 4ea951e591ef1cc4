"""Uses much memory once, and then sits idle on PyTorch's cache of it."""
# mypy: disable-error-code="import-not-found"

import torch

from tools.rig.child import Json
from tools.rig.workers import pytorch
from tools.rig.workers.protocol import obey


class Notebook:
    def cell(self, share: float) -> Json:
        torch.ones(int(share * torch.cuda.mem_get_info()[1]), dtype=torch.uint8, device="cuda")
        pytorch.synchronize()
        return {}


pytorch.begin()
obey(Notebook())
