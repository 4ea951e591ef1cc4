"""A CuPy worker that leaves memory in its pool. It knows nothing of cugate."""
# mypy: disable-error-code="import-not-found"

import cupy

from tools.rig.child import Json
from tools.rig.workers.protocol import obey

_GIB = 1 << 30


class Pooler:
    def begin(self) -> Json:
        return {"right": cupy.asarray([1, 2, 3]).get().tolist() == [1, 2, 3]}

    def cache(self, share: float) -> Json:
        total = cupy.cuda.runtime.memGetInfo()[1]
        blocks = [cupy.cuda.alloc(_GIB) for _ in range(round(total * share / _GIB))]
        del blocks
        return {"share": cupy.get_default_memory_pool().free_bytes() / total}


if __name__ == "__main__":
    obey(Pooler())
