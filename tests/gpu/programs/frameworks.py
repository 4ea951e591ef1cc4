"""Small framework programs whose results are the same bit for bit on every run. The argument names one.

Where a compiler picks kernels by timing them, the numbers are small integers, which every kernel sums exactly.
"""

import faulthandler
import hashlib
import os
import sys

import numpy

from tools.rig.workers.protocol import say

os.environ |= {
    "CUBLAS_WORKSPACE_CONFIG": ":4096:8",
    "TORCHINDUCTOR_COMPILE_THREADS": "1",
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    "JAX_PLATFORMS": "cuda",
}
ROUNDS = 200


def integers(seed):
    return numpy.random.default_rng(seed).integers(0, 7, (2048, 2048)).astype(numpy.float32)


def training():
    """A step through cuDNN and cuBLAS, its input, and a function that gives the weights."""
    import torch
    from torch import nn

    torch.manual_seed(0)
    torch.backends.cudnn.deterministic = True
    layers = [nn.Conv2d(3, 32, 3), nn.ReLU(), nn.Conv2d(32, 32, 3), nn.BatchNorm2d(32), nn.ReLU(), nn.Flatten()]
    model = nn.Sequential(*layers, nn.Linear(32 * 28 * 28, 10)).cuda()
    inputs = torch.randn(128, 3, 32, 32, device="cuda")

    def step():
        model.zero_grad()
        (model(inputs) - 1).square().mean().backward()
        with torch.no_grad():
            for parameter in model.parameters():
                parameter.sub_(parameter.grad, alpha=1e-5)

    return step, inputs, lambda: nn.utils.parameters_to_vector(model.parameters()).detach().cpu().numpy()


def torch_eager():
    step, _, weights = training()
    for _ in range(ROUNDS):
        step()
    return weights()


def torch_graphs():
    from tools.rig.workers.pytorch import as_graph

    step, _, weights = training()
    replay = as_graph(step)
    for _ in range(ROUNDS):
        replay()
    return weights()


def torch_loader():
    """The workers are forked from a process that has used the GPU, anew for each epoch."""
    import torch

    step, inputs, weights = training()
    step()
    images = torch.randn(8 * len(inputs), *inputs.shape[1:])
    loader = torch.utils.data.DataLoader(
        images, len(inputs), num_workers=2, pin_memory=True, multiprocessing_context="fork"
    )
    for _ in range(3):
        for batch in loader:
            inputs.copy_(batch, non_blocking=True)
            for _ in range(5):
                step()
    return weights()


def torch_compile():
    import torch

    step = torch.compile(lambda state, matrix: (state @ matrix + 1) % 7, fullgraph=True)
    state, matrix = (torch.from_numpy(integers(seed)).cuda() for seed in (1, 2))
    for _ in range(ROUNDS):
        state = step(state, matrix)
    return state.cpu().numpy()


def triton_kernel():
    import torch
    from triton_mix import mix

    state = torch.arange(1 << 22, dtype=torch.int32, device="cuda")
    for salt in range(5 * ROUNDS):
        mix[(len(state) // 1024,)](state, salt, 1024)
    return state.cpu().numpy()


def cupy_arrays():
    import cupy

    state, matrix = cupy.asarray(integers(1)), cupy.asarray(integers(2))
    with cupy.cuda.Stream():
        for _ in range(ROUNDS):
            state = (state @ matrix + 1) % 7
        return cupy.asnumpy(state)


def jax_jit():
    import jax

    @jax.jit
    def step(state, matrix):
        for _ in range(4):  # enough kernels for XLA to make a graph of them
            state = (state @ matrix + 1) % 7
        return state

    state, matrix = jax.numpy.asarray(integers(1)), jax.numpy.asarray(integers(2))
    for _ in range(ROUNDS):
        state = step(state, matrix) + 1
    return numpy.asarray(state)


if __name__ == "__main__":
    faulthandler.dump_traceback_later(135)  # shows where a run hangs, before the test gives up on it
    result = globals()[sys.argv[1]]()
    faulthandler.cancel_dump_traceback_later()
    assert numpy.isfinite(result).all() and result.min() < result.max(), "such a result would hide a difference"
    say(digest=hashlib.sha256(result.tobytes()).hexdigest())
