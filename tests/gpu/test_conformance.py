"""The real driver behaves as cugate assumes. tests/process/sim/test_conformance.py holds the simulated one to the same lines."""

import difflib
import subprocess
import sys
import time
from pathlib import Path

import pytest

PROGRAM = Path(__file__).parent / "conformance"


def test_conformance(rig, figure):
    began = time.monotonic()
    command = [sys.executable, PROGRAM]
    done = subprocess.run(command, env=rig.environment({}), capture_output=True, text=True, timeout=90, check=False)
    lines = done.stdout.splitlines()
    figure(f"{len(lines)} behaviours in {time.monotonic() - began:.1f} s")
    expected = (PROGRAM / "expected.txt").read_text().splitlines()
    differences = [line for line in difflib.unified_diff(expected, lines, n=0, lineterm="") if line[:2] != "@@"]
    if differences or done.returncode != 0:
        pytest.fail("\n".join(["- expected, + this driver", *differences[2:], done.stderr]), pytrace=False)
