"""A server beside a trainer, and a third job whose growth has an idle notebook's cache evicted."""

import itertools
import sys
import time
from pathlib import Path

from tools.rig.child import Child, Failure
from tools.rig.rig import Gate, Rig

_COLUMNS, _ROWS = 124, 33
_SCENE_SECONDS = 17
_ALL_SECONDS = 35  # a slow start shortens the scene
_BOARD = "showcase"
_TRACE = {"defaults.trace": "true"}


def record(build: Path, out: Path) -> None:
    """Leaves out/showcase.tar.gz, even after a failure."""
    with Rig(build) as rig:
        (rig.scratch / "logs").mkdir()
        try:
            _play(rig)
        finally:
            rig.stop()
            rig.archive(out / "showcase")


def _play(rig: Rig) -> None:
    def start(name: str, label: str, gate: Gate) -> Child:
        return rig.start(name, [sys.executable, str(Path(__file__).with_name(name))], gate, {"CUGATE_LABEL": label})

    def serve(seconds: float, gap_scale: float) -> None:
        end = time.monotonic() + pace * seconds
        while time.monotonic() < end:
            time.sleep(0.015 * gap_scale)  # the worker does not rest before its first request
            server.ask("serve", name="encoder", samples=8, seed=next(seeds), gap_scale=gap_scale)

    began, seeds = time.monotonic(), itertools.count()
    server = start("serve.py", "api", Gate(_BOARD, "high", _TRACE))
    trainer = start("train.py", "job-1", Gate(_BOARD, "low", _TRACE))
    notebook = start("notebook.py", "jupyter", Gate(_BOARD))
    embedder = start("embed.py", "job-2", Gate(_BOARD))
    top = ["env", "-u", "LD_PRELOAD", sys.executable, "-m", "tools.bench.show.terminal", str(rig.command), "top"]
    terminal = rig.start("top", [*top, "--every", "300ms"], Gate(_BOARD))
    server.send("load", names=["encoder"])
    trainer.send("load", names=["eager"])
    embedder.ask("look", 90)
    notebook.send("cell", share=0.4)
    for child in (notebook, server, trainer):
        child.read(90)

    pace = min(1, max(0.5, (_ALL_SECONDS - (time.monotonic() - began)) / _SCENE_SECONDS))
    terminal.ask("watch", columns=_COLUMNS, rows=_ROWS, keys="l", file=str(rig.scratch / "logs/top.cast"))
    trainer.ask("train", name="eager")
    serve(3, gap_scale=4)
    serve(4, gap_scale=0.55)
    serve(2, gap_scale=2)
    embedder.send("grow", until_used=0.84, seconds=pace * 4)
    serve(5, gap_scale=1)
    serve(3, gap_scale=0.55)  # with shorter gaps, cugate would take two requests for one
    alive = terminal.ask("stop")["alive"]
    embedder.read()
    trainer.ask("stop")
    rig.stop()
    if not alive:
        raise terminal.failure("saw `cugate top` end early")
    if not any(eviction["freed"] for eviction in rig.records(notebook, "evict")):
        raise Failure("nothing was evicted from the notebook; the logs are saved all the same")
