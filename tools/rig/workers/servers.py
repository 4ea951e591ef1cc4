"""The latency-critical programs. In most, a request or a token is one CUDA graph and one synchronisation."""
# mypy: disable-error-code="import-not-found, import-untyped"

import functools
import itertools
import random
import time
import types
from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from tools.rig.child import Json
from tools.rig.workers import NEVER_RESTING, pytorch
from tools.rig.workers.protocol import build_each, obey, stand_by
from tools.rig.workers.pytorch import Step

_GAP_SECONDS = (0.004, 0.026)
_INTERVALS_A_REPLY = 16
_GENERATED = 33
# Answers one request. Gives the moment at which it began, and those at which the answer or each of its tokens came.
Request = Callable[[], list[float]]


def encoder() -> Step:
    layer = nn.TransformerEncoderLayer(1024, 16, 4096, batch_first=True, dtype=torch.bfloat16)
    model = nn.TransformerEncoder(layer, 24, enable_nested_tensor=False).eval()
    tokens = torch.randn(8, 384, 1024, dtype=torch.bfloat16)
    return lambda: model(tokens)


def resnet() -> Step:
    import torchvision  # takes seconds, which the other servers are spared

    model = torchvision.models.resnet50().half().eval()
    image = torch.randn(1, 3, 224, 224, dtype=torch.float16)
    return lambda: model(image)


def decoder() -> Step:
    """One greedy token of a 24-layer, 2048-wide decoder, over a sliding cache of 512 positions."""
    width, heads, window, vocabulary = 2048, 16, 512, 32000

    def tensor(*shape: int) -> Any:
        return torch.randn(*shape, dtype=torch.bfloat16) * 0.02

    def layer() -> list[Any]:
        matrices = [tensor(3 * width, width), tensor(width, width), tensor(4 * width, width), tensor(width, 4 * width)]
        return [*matrices, tensor(2, 1, heads, window, width // heads)]

    layers, embedding = [layer() for _ in range(24)], tensor(vocabulary, width)
    token, position = torch.zeros(1, dtype=torch.long), torch.zeros(1, dtype=torch.long)
    linear, norm = nn.functional.linear, nn.functional.layer_norm

    def step() -> None:
        state = nn.functional.embedding(token, embedding)
        for attend, project, up, down, cache in layers:
            qkv = linear(norm(state, (width,)), attend).view(3, 1, heads, 1, -1)
            cache.index_copy_(3, position, qkv[1:])
            attended = nn.functional.scaled_dot_product_attention(qkv[0], cache[0], cache[1])
            state = state + linear(attended.reshape(1, width), project)
            state = state + linear(nn.functional.gelu(linear(norm(state, (width,)), up)), down)
        token.copy_(linear(norm(state, (width,)), embedding).argmax(-1))
        position.add_(1).remainder_(window)

    return step


def generate() -> Request:
    """transformers' own loop on a Llama of 1.2 billion parameters. Its Python leaves the GPU idle most of the time."""
    from torch.nn.attention import SDPBackend, sdpa_kernel
    from transformers import LlamaConfig, LlamaForCausalLM

    shape = {"hidden_size": 2048, "intermediate_size": 8192, "num_hidden_layers": 16, "vocab_size": 128256}
    config = LlamaConfig(**shape, num_attention_heads=32, num_key_value_heads=8, tie_word_embeddings=True)
    model = LlamaForCausalLM(config).to(torch.bfloat16).eval()
    prompt = torch.randint(3, 30000, (1, 64))
    mask = torch.ones_like(prompt)
    options = {"min_new_tokens": _GENERATED, "max_new_tokens": _GENERATED, "do_sample": False, "pad_token_id": 0}

    def request() -> list[float]:
        # A streamer is given the prompt, and then each token once it is on the host.
        marks: list[float] = []
        streamer = types.SimpleNamespace(put=lambda _tokens: marks.append(time.monotonic()), end=lambda: None)
        # cuDNN's attention would be compiled anew for each length, which only makes loading slow.
        with sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]):
            model.generate(prompt, attention_mask=mask, streamer=streamer, **options)
        assert len(marks) == 1 + _GENERATED, f"the streamer was called {len(marks)} times"
        return marks

    return request


def timed(step: Step, count: int = 1) -> Request:
    def request() -> list[float]:
        marks = [time.monotonic()]
        for _ in range(count):
            step()
            pytorch.synchronize()
            marks.append(time.monotonic())
        return marks

    return request


@functools.cache
def graph_of(name: str) -> Step:
    with torch.device("cuda"):
        step = {"encoder": encoder, "resnet": resnet, "decoder": decoder}[name]()
    return pytorch.as_graph(step)


def build(name: str) -> Request:
    if name == "generate":
        with torch.device("cuda"):
            return generate()
    if name == "uploading":
        return timed(pytorch.in_order(pytorch.upload(4 << 20), graph_of("encoder")))
    if name == "copier":
        counter = torch.zeros(1, device="cuda")
        return timed(pytorch.in_order(pytorch.upload(1 << 30), lambda: counter.add_(1)))
    return timed(graph_of(name), 1 + _INTERVALS_A_REPLY if name == "decoder" else 1)


class Servers:
    def __init__(self) -> None:
        pytorch.begin()
        torch.set_grad_enabled(False)
        torch.cuda.set_stream(torch.cuda.Stream())
        self._requests: dict[str, Request] = {}

    def describe(self) -> Json:
        return pytorch.describe()

    def load(self, names: list[str], go_on: bool = False) -> Json:
        answer = build_each(names, self._build, go_on)
        pytorch.settle()
        return answer

    def serve(self, name: str, samples: int, seed: int = 0, gap_scale: float = 1, warm_up: float = 0) -> Json:
        """Latencies are those of requests, or the times between two tokens of one reply.

        Those of the first `warm_up` seconds are given apart, and count in nothing else.
        """
        request, gaps = self._requests[name], random.Random(seed)

        def answer(latencies: list[float]) -> float:
            if name not in NEVER_RESTING:
                time.sleep(gaps.uniform(*_GAP_SECONDS) * gap_scale)
            marks = request()
            latencies += [b - a for a, b in itertools.pairwise(marks[1:] if len(marks) > 2 else marks)]
            firsts.append(marks[1] - marks[0])
            return marks[-1] - marks[0]

        early: list[float] = []
        latencies: list[float] = []
        firsts: list[float] = []
        began = time.monotonic()
        request()  # another model has had the caches
        while time.monotonic() < began + warm_up:
            answer(early)
        gaps.seed(seed)
        start, busy = time.monotonic(), []
        while len(latencies) < samples:
            busy.append(answer(latencies))
        times = {"start": start, "end": time.monotonic(), "busy": sum(busy)}
        return {
            **times,
            "latencies": latencies,
            "warm_up": early,
            "requests": len(busy),
            "firsts": firsts[-len(busy) :],
        }

    def _build(self, name: str) -> None:
        self._requests[name] = build(name)
        self._requests[name]()


if __name__ == "__main__":
    stand_by()
    obey(Servers())
