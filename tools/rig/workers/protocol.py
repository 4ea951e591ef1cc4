"""The worker's end of the pipe. Times are `time.monotonic`, which all processes of a machine share."""

import contextlib
import faulthandler
import importlib
import json
import os
import select
import sys
import time
import traceback
from collections.abc import Callable, Iterable
from typing import Any

from tools.rig.child import Json

# Libraries print to stdout, so the pipe moves to a descriptor of its own.
_pipe = os.fdopen(os.dup(1), "w")
os.dup2(2, 1)
faulthandler.enable()
# Unbuffered: a command that was read ahead would be invisible to `interrupted`.
_commands = os.fdopen(0, "rb", buffering=0, closefd=False)


def say(**message: Any) -> None:
    print(json.dumps(message), file=_pipe, flush=True)


def interrupted(timeout: float | None = 0) -> bool:
    return bool(select.select([_commands], [], [], timeout)[0])


def stand_by() -> None:
    """With `--standby MODULE...`: imports those, says so, and returns when the first command is waiting."""
    if sys.argv[1:2] == ["--standby"]:
        for module in sys.argv[2:]:
            # The model that needs the module reports the error.
            with contextlib.suppress(Exception):
                importlib.import_module(module)
        say(ready=True)
        interrupted(None)


def build_each(names: Iterable[str], build: Callable[[str], None], go_on: bool) -> Json:
    """With `go_on`, a model that cannot be built is reported, and costs the others nothing."""
    failed = {}
    for name in names:
        try:
            build(name)
        except Exception:
            if not go_on:
                raise
            failed[name] = traceback.format_exc()
    return {"failed": failed}


def repeat(step: Callable[[], object], announce_first: bool = False) -> Json:
    """Announces itself after one step, or before, and goes on until `stop`. The last step begins after that came."""
    if not announce_first:
        step()
    boundaries = [time.monotonic()]
    say(running=True)
    last = False
    while not last:
        last = interrupted()
        step()
        boundaries.append(time.monotonic())
    return {"boundaries": boundaries}


def obey(commands: object) -> None:
    """Calls the method that each message names, and answers with its result, until the input ends."""
    while line := _commands.readline():
        arguments = json.loads(line)
        name = arguments.pop("do")
        if name != "stop":
            say(**getattr(commands, name)(**arguments))
