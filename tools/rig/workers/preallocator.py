"""A JAX worker. JAX takes three quarters of the GPU that it sees when it starts."""
# mypy: disable-error-code="import-not-found"

import time

import jax

from tools.rig.child import Json
from tools.rig.workers.protocol import obey

_FRACTION = 0.75


class Preallocator:
    def imported(self) -> Json:
        return {}

    def exhaust(self) -> Json:
        (device, *_) = jax.devices("gpu")
        ones = jax.numpy.ones((1024, 1024))
        right = float((ones @ ones).max()) == 1024
        pool = device.memory_stats()["bytes_limit"]
        time.sleep(0.02)  # for whoever watches the GPU
        return {"right": right, "allocator": "JAX", "totals": [pool / _FRACTION]}


if __name__ == "__main__":
    obey(Preallocator())
