"""Times `cugate report` on made-up logs. Needs no GPU, and 450 MB of disk for each million records."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tools.bench.report import Table
from tools.rig.synthetic import write_log


def _run(command: list[str], output: Path) -> list[str]:
    start = time.monotonic()
    # The kernel would charge a child that we fork with our own memory. GNU time is small.
    figures = output.with_suffix(".time")
    subprocess.run(["/usr/bin/time", "-f", "%U %S %M", "-o", figures, *command, "-o", output], check=True)
    wall = time.monotonic() - start
    user, system, kibibytes = map(float, figures.read_text().split())
    return [f"{wall:.2f}", f"{user + system:.2f}", f"{kibibytes / 1024:.0f}", f"{output.stat().st_size / 1e6:.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m tools.bench.report_speed", description=__doc__)
    parser.add_argument("build", type=Path, help="the directory that cugate was built in")
    parser.add_argument("--records", type=int, nargs="+", default=[1_000_000, 10_000_000], metavar="N")
    parser.add_argument("--formats", nargs="+", choices=["text", "html", "perfetto"], default=["text", "html"])
    parser.add_argument("--traced", action="store_true", help="add the records of a traced trainer")
    arguments = parser.parse_args()
    header = ["records", "format", "wall s", "user + system s", "peak MiB", "output MB"]
    table = Table("cugate report", f"On {os.cpu_count()} cores.", header)
    try:
        for records in arguments.records:
            with tempfile.TemporaryDirectory(prefix="cugate-report-") as directory:
                written = write_log(Path(directory), records, arguments.traced)
                for form in arguments.formats:
                    command = [str(arguments.build / "bin/cugate"), "report", "--dir", directory, "--format", form]
                    table.rows.append([f"{written:,}", form, *_run(command, Path(directory) / "report")])
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"report_speed: {error}")
    print(table.markdown())


if __name__ == "__main__":
    main()
