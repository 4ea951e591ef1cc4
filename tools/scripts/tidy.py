"""Runs clang-tidy on C and C++ sources, many at a time.

Nearly all of clang-tidy's time goes on library headers. So a folder's sources that have the same flags are joined end to
end and checked as one file. Joining them, where including them would be simpler, keeps the checks that look at the main
file alone. A batch can only pass its sources: one that has a finding is split, until the source at fault stands alone.
"""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from bisect import bisect_right
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
ERROR = re.compile(r"^(.+?):(\d+):\d+: error: ", re.MULTILINE)
MAIN = re.compile(rb"^int main\(", re.MULTILINE)
# clang-tidy refuses to run without a check. With this one alone it costs little more than parsing.
PARSE_ONLY = "--checks=-*,misc-definitions-in-headers"


@dataclass(frozen=True)
class Batch:
    sources: tuple[Path, ...]
    flags: tuple[str, ...]


@dataclass(frozen=True)
class Failure:
    output: str
    blamed: frozenset[Path]


def compile_flags(build: Path) -> dict[Path, tuple[str, ...]]:
    """CMake's commands are `COMPILER FLAGS... -o OBJECT -c SOURCE`."""
    entries = json.loads((build / "compile_commands.json").read_text())
    return {Path(entry["file"]).resolve(): tuple(shlex.split(entry["command"])[1:-4]) for entry in entries}


def make_batches(build: Path, sources: list[Path]) -> list[Batch]:
    known = compile_flags(build)
    # Programs that are compiled on the GPU's machine have no command here. They need the toolkit's headers, as this does.
    default = known[ROOT / "shim/driver/cuda.cpp"]
    default_c = tuple(flag for flag in default if not flag.startswith("-std="))
    groups: dict[tuple[Path, tuple[str, ...]], list[Path]] = defaultdict(list)
    for source in sources:
        alone = source not in known or MAIN.search(source.read_bytes())
        flags = known.get(source, default_c if source.suffix == ".c" else default)
        groups[source if alone else source.parent, flags].append(source)
    batches = [Batch(tuple(group), flags) for (_, flags), group in groups.items()]
    return sorted(batches, key=lambda batch: -len(batch.sources))


def tidy(batch: Batch, *options: str) -> Failure | None:
    first = batch.sources[0]
    texts = [source.read_bytes() + b"\n" for source in batch.sources]
    with tempfile.NamedTemporaryFile(suffix=first.suffix) as joined:
        joined.write(b"".join(texts))
        joined.flush()
        file = joined.name if len(texts) > 1 else str(first)
        command = ["clang-tidy", "--quiet", f"--config-file={ROOT}/.clang-tidy", *options, file, "--"]
        command += [*batch.flags, f"-iquote{first.parent}", "-ferror-limit=0", "-Wno-unknown-warning-option"]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode == 0:
        return None
    starts = list(accumulate((text.count(b"\n") for text in texts[:-1]), initial=1))
    lines = (int(line) for name, line in ERROR.findall(done.stdout) if name == file)
    blamed = frozenset(batch.sources[bisect_right(starts, line) - 1] for line in lines)
    return Failure(done.stdout or done.stderr, blamed)


def split(batch: Batch, blamed: frozenset[Path]) -> list[Batch]:
    if not 0 < len(blamed) < len(batch.sources):
        blamed = frozenset(batch.sources[: len(batch.sources) // 2])
    return [replace(batch, sources=tuple(s for s in batch.sources if (s in blamed) == side)) for side in (False, True)]


def findings(batch: Batch) -> list[str]:
    alone = len(batch.sources) == 1
    # Two sources may use one private name. Parsing finds that out before the checks are paid for.
    failure = (None if alone else tidy(batch, PARSE_ONLY)) or tidy(batch)
    if failure is None:
        return []
    if alone:
        return [failure.output]
    return [finding for part in split(batch, failure.blamed) for finding in findings(part)]


def main(build: str, *sources: str) -> int:
    batches = make_batches(Path(build), [Path(source).resolve() for source in sources])
    jobs = int(os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL") or len(os.sched_getaffinity(0)))
    printed = set()
    with ThreadPoolExecutor(jobs) as pool:
        for outputs in pool.map(findings, batches):
            for output in outputs:
                if output not in printed:
                    print(output, flush=True)
                printed.add(output)
    print(f"{len(sources)} sources in {len(batches)} batches: {'findings above' if printed else 'no findings'}")
    return 1 if printed else 0


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit("usage: tidy.py BUILD_DIR SOURCE...")
    sys.exit(main(*sys.argv[1:]))
