"""The README's pictures: `record` needs an idle GPU and PyTorch, and `draw` needs tmux and Chromium.

`record` also needs torchvision. The page uses the fonts Inter and JetBrains Mono where they are installed.
"""

import argparse
import math
import signal
import subprocess
import sys
from pathlib import Path

from tools.bench.show.draw import draw
from tools.bench.show.record import record
from tools.rig.child import Failure


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/bench/showcase", description=__doc__)
    parser.add_argument("action", choices=["record", "draw"])
    parser.add_argument("build", type=Path, help="the directory that cugate was built in")
    parser.add_argument("dir", type=Path, help="where `record` leaves showcase.tar.gz, and `draw` finds it")
    parser.add_argument("--out", type=Path, default=Path("docs"), help="where `draw` puts top.svg and timeline.png")
    parser.add_argument("--at", type=float, default=math.inf, metavar="SECONDS", help="the moment of `top` to draw")
    arguments = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        if arguments.action == "record":
            arguments.dir.mkdir(parents=True, exist_ok=True)
            record(arguments.build, arguments.dir)
        else:
            arguments.out.mkdir(parents=True, exist_ok=True)
            draw(arguments.build, arguments.dir / "showcase.tar.gz", arguments.out, arguments.at)
    except (Failure, OSError, subprocess.SubprocessError) as error:
        sys.exit(f"showcase: {error}")


if __name__ == "__main__":
    main()
