"""A private MPS daemon. Only processes given its environment use it, and no setting of the card changes."""

import contextlib
import shutil
import subprocess
import time
from collections.abc import Iterator

from tools.bench.session import Session
from tools.rig.child import Failure

_CONTROL = "nvidia-cuda-mps-control"


@contextlib.contextmanager
def daemon(session: Session) -> Iterator[dict[str, str]]:
    control = shutil.which(_CONTROL)
    if not control:
        raise Failure(f"{_CONTROL} is not on the PATH: leave the MPS systems out with --systems")
    pipes, logs = session.rig.scratch / "mps", session.rig.scratch / "logs/mps"
    # A socket left by an earlier daemon would pass for this one's.
    shutil.rmtree(pipes, ignore_errors=True)
    for directory in (pipes, logs):
        directory.mkdir(parents=True, exist_ok=True)
    env = {"CUDA_MPS_PIPE_DIRECTORY": str(pipes), "CUDA_MPS_LOG_DIRECTORY": str(logs)}
    # In the foreground it stays our child, and can be ended even if it will not quit.
    child = session.start("mps-daemon", ["sh", "-c", 'exec "$0" -f >&2', control], env=env)
    try:
        deadline = time.monotonic() + 10
        while not (pipes / "control").exists():
            if child.wait(0.05) or time.monotonic() > deadline:
                raise child.failure("did not open its control socket")
        yield env
    finally:
        session.stop(spare=[child])
        with contextlib.suppress(subprocess.TimeoutExpired):
            subprocess.run([control], input=b"quit\n", env=session.rig.environment(env), timeout=15, check=False)
        session.stop()
