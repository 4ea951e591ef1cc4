"""The programs of test_differential.py. None knows of cugate.

Each is a generator. It does one round of work for each result that it yields, and rests in between. Results are the
same bit for bit on every run.
"""

import contextlib
import functools
import hashlib
import os
import tempfile
import time

import numpy
from frameworks import integers, training
from host_flag import HostFlag

from tools.rig.workers.driver import Driver
from tools.rig.workers.protocol import obey, stand_by

STEPS = 100
_MIB = 1 << 20


def leave_a_cache():
    import torch

    torch.ones(256 * _MIB, dtype=torch.uint8, device="cuda")


def trained(step, weights):
    while True:
        for _ in range(STEPS):
            step()
        leave_a_cache()
        yield weights()


def torch_eager():
    step, _, weights = training()
    yield from trained(step, weights)


def torch_graphs():
    from tools.rig.workers.pytorch import as_graph

    step, _, weights = training()
    yield from trained(as_graph(step), weights)


def torch_compile():
    import torch

    step = torch.compile(lambda state, matrix: (state @ matrix + 1) % 7, fullgraph=True)
    state, matrix = (torch.from_numpy(integers(seed)).cuda() for seed in (1, 2))
    while True:
        for _ in range(STEPS):
            state = step(state, matrix)
        yield state.cpu().numpy()


def torch_waiting():
    """Its host thread allocates before it feeds a kernel that is already waiting, as with a posted receive."""
    import torch

    state = torch.arange(1024, device="cuda")
    driver = Driver()
    flag = HostFlag(driver)
    while True:
        leave_a_cache()
        flag.launch_waiting_kernel(None)
        for _ in range(8):
            time.sleep(0.05)
            torch.empty(1024, device="cuda")
        flag.set()
        torch.cuda.synchronize()
        yield state.add_(1).cpu().numpy()


def cupy_graph():
    """The graph writes to a temporary, which CuPy's pool counts as free once the capture is over."""
    import cupy

    stream = cupy.cuda.Stream(non_blocking=True)
    with stream:
        x = cupy.asarray(numpy.arange(16 * _MIB, dtype=numpy.float32) % 1000)
        y = cupy.empty_like(x)
        cupy.add(x * 2, 1, out=y)  # compiles the kernels
        stream.synchronize()
        stream.begin_capture()
        cupy.add(x * 2, 1, out=y)
        graph = stream.end_capture()
    while True:
        with stream:
            for _ in range(STEPS):
                x += 1
                graph.launch(stream)
            stream.synchronize()
            result = y.get()
        yield result


def jax_jit():
    import jax

    @jax.jit
    def step(state, matrix):
        for _ in range(4):  # enough kernels for XLA to make a graph of them
            state = (state @ matrix + 1) % 7
        return state

    state, matrix = jax.numpy.asarray(integers(1)), jax.numpy.asarray(integers(2))
    while True:
        for _ in range(STEPS):
            state = step(state, matrix) + 1
        yield numpy.asarray(state)


def nccl():
    """One rank, which meets itself through a file and opens sockets on the loopback interface alone."""
    os.environ |= {"NCCL_SOCKET_IFNAME": "lo", "NCCL_NET": "Socket", "NCCL_NET_PLUGIN": "none"}
    os.environ |= {"NCCL_IB_DISABLE": "1", "NCCL_RAS_ENABLE": "0"}
    import torch
    from torch import distributed

    with tempfile.TemporaryDirectory() as directory, contextlib.ExitStack() as stack:
        torch.cuda.set_device(0)
        distributed.init_process_group("nccl", f"file://{directory}/store", rank=0, world_size=1)
        stack.callback(distributed.destroy_process_group)
        state, matrix = (torch.from_numpy(integers(seed)).cuda() for seed in (1, 2))
        while True:
            for _ in range(STEPS):
                product = (state @ matrix + 1) % 7
                distributed.all_reduce(product, distributed.ReduceOp.AVG)  # with one rank, a sum would launch nothing
                distributed.all_gather_into_tensor(state, product)
            yield state.cpu().numpy()


def consume(tensors, done):
    import torch

    while (tensor := tensors.get()) is not None:
        tensor.mul_(3).add_(1).remainder_(1009)
        torch.cuda.synchronize()
        del tensor
        done.put(True)


def shared_tensors():
    import torch

    processes = torch.multiprocessing.get_context("spawn")
    tensors, done = processes.Queue(), processes.Queue()
    consumer = processes.Process(target=consume, args=(tensors, done), daemon=True)
    consumer.start()
    state = torch.arange(4 * _MIB, dtype=torch.int32, device="cuda")
    try:
        while True:
            for _ in range(10):
                state = state + 1
                torch.cuda.synchronize()
                tensors.put(state)
                done.get(timeout=60)
            leave_a_cache()
            yield state.cpu().numpy()
    finally:
        tensors.put(None)
        consumer.join(10)


def cupy_fills_the_card():
    import cupy

    replays = cupy_graph()
    before = next(replays)
    free, total = cupy.cuda.runtime.memGetInfo()
    ballast = cupy.empty(free - int(0.15 * total), dtype=cupy.uint8)
    time.sleep(3)
    yield numpy.concatenate([before, next(replays)])
    del ballast


def sizer(utilization):
    """As vLLM starts: it checks the free memory, loads its weights, profiles, and gives what is left to its cache."""
    import torch

    first, total = torch.cuda.mem_get_info()
    if first < utilization * total:
        raise SystemExit(f"only {first / total:.0%} of the card is free at the start, and {utilization:.0%} is wanted")
    weights = torch.ones(int(0.35 * total) // 4, device="cuda")
    end = time.monotonic() + 1.2
    while time.monotonic() < end:
        weights[:_MIB].sum().item()
    torch.cuda.empty_cache()
    second, _ = torch.cuda.mem_get_info()
    if second >= first:
        raise SystemExit(f"free memory rose from {first / total:.0%} to {second / total:.0%} while the model loaded")
    cache = torch.ones(int(utilization * total - (first - second)) // 4, device="cuda")
    # In twentieths of the card, since code and contexts take a little more or less from run to run.
    yield numpy.array([round(20 * cache.nbytes / total), weights[-1].item(), cache[-1].item()])


large_sizer, small_sizer = functools.partial(sizer, 0.9), functools.partial(sizer, 0.45)


class Programs:
    def __init__(self):
        self.running = None

    def round(self, program):
        self.running = self.running or globals()[program]()
        result = next(self.running)
        assert numpy.isfinite(result).all() and result.min() < result.max(), "such a result would hide a difference"
        return {"first": result.ravel()[:3].tolist(), "digest": hashlib.sha256(result.tobytes()).hexdigest()}


if __name__ == "__main__":
    stand_by()
    programs = Programs()
    obey(programs)
    if programs.running:
        programs.running.close()
