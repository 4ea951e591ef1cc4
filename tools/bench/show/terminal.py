"""Runs the command in its arguments on a pseudo-terminal, and records it as an asciicast."""

import codecs
import fcntl
import json
import os
import pty
import select
import struct
import subprocess
import sys
import termios
import time
from pathlib import Path

from tools.rig.child import Json
from tools.rig.workers.protocol import interrupted, obey, say


class Terminal:
    def watch(self, columns: int, rows: int, keys: str, file: str) -> Json:
        """Types `keys` once the program has drawn. Records until `stop`, and on to the end of the frame that is being drawn."""
        ours, theirs = pty.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))
        env = {name: value for name, value in os.environ.items() if name not in ("NO_COLOR", "LINES", "COLUMNS")}
        env |= {"TERM": "screen-256color", "LC_ALL": "C.UTF-8"}
        program = subprocess.Popen(sys.argv[1:], stdin=theirs, stdout=theirs, env=env, start_new_session=True)
        try:
            say(running=True)
            start, decoder = time.monotonic(), codecs.getincrementaldecoder("utf-8")("replace")
            with Path(file).open("w") as cast:
                print(json.dumps({"version": 2, "width": columns, "height": rows}), file=cast)
                while (ready := select.select([ours], [], [], 0.05)[0]) or not interrupted():
                    if ready:
                        text = decoder.decode(os.read(ours, 1 << 16))
                        print(json.dumps([round(time.monotonic() - start, 3), "o", text]), file=cast)
                        os.write(ours, keys.encode())
                        keys = ""
            return {"alive": program.poll() is None}
        finally:
            program.kill()
            program.wait()


obey(Terminal())
