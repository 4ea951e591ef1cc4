"""Headless Chromium, driven over its DevTools pipe. It reaches no network."""

import base64
import json
import os
import select
import signal
import subprocess
from pathlib import Path
from typing import Any, Self

from tools.rig.child import Failure, Json

_PATIENCE = 90
_FLAGS = [
    "--headless",
    "--remote-debugging-pipe",
    "--no-sandbox",  # it needs a user other than root, and the pages are our own
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--hide-scrollbars",
    "--no-first-run",
]


class Browser:
    """A context manager with one tab. `complaints` and `requests` are those since the last `open`."""

    def __init__(self, profile: Path, *flags: str) -> None:
        # Chromium wants its pipes as descriptors 3 and 4.
        command = ["sh", "-c", 'exec chromium "$@" 3<&0 4>&1 </dev/null >&2', "sh", f"--user-data-dir={profile}"]
        self._stderr = profile.with_suffix(".stderr")
        with self._stderr.open("wb") as stderr:
            self._process = subprocess.Popen(
                [*command, *_FLAGS, *flags],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=stderr,
                process_group=0,
            )
        self._unread = b""
        self._calls = 0
        self._session: Json = {}
        self._loaded = False
        self.complaints: list[Json] = []
        self.requests: list[str] = []

    def __enter__(self) -> Self:
        try:
            tab = self.call("Target.createTarget", url="about:blank")
            self._session = self.call("Target.attachToTarget", flatten=True, **tab)
            for domain in ("Page", "Runtime", "Log", "Network"):
                self.call(f"{domain}.enable")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        with self._process:
            os.killpg(self._process.pid, signal.SIGKILL)

    def call(self, method: str, **parameters: Any) -> Json:
        self._calls += 1
        request = {"id": self._calls, "method": method, "params": parameters, **self._session}
        assert self._process.stdin
        self._process.stdin.write(json.dumps(request).encode() + b"\0")
        self._process.stdin.flush()
        while (message := self._receive()).get("id") != self._calls:
            pass
        if "error" in message:
            raise Failure(f"Chromium refused {method}: {message['error']}")
        return dict(message["result"])

    def open(self, page: Path, width: int = 1280, height: int = 900, density: int = 1, dark: bool = False) -> None:
        self.call(
            "Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=density, mobile=False
        )
        scheme = {"name": "prefers-color-scheme", "value": "dark" if dark else "light"}
        self.call("Emulation.setEmulatedMedia", features=[scheme])
        self.complaints, self.requests, self._loaded = [], [], False
        self.call("Page.navigate", url=page.resolve().as_uri())
        while not self._loaded:
            self._receive()
        self.settle()

    def evaluate(self, expression: str) -> Any:
        answer = self.call("Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True)
        if "exceptionDetails" in answer:
            raise Failure(f"{expression} threw {answer['result'].get('description')}")
        return answer["result"].get("value")

    def settle(self) -> None:
        """Waits out the frames in which the page learns what is visible, and paints it."""
        self.evaluate("(async () => { for (let i = 0; i < 3; i++) await new Promise(requestAnimationFrame); })()")

    def screenshot(self, file: Path, height: float | None = None) -> None:
        """Of the top of the window."""
        width, whole = self.evaluate("[innerWidth, innerHeight]")
        clip = {"x": 0, "y": 0, "width": width, "height": height or whole, "scale": 1}
        file.write_bytes(base64.b64decode(self.call("Page.captureScreenshot", clip=clip)["data"]))

    def _receive(self) -> Json:
        assert self._process.stdout
        pipe = self._process.stdout.fileno()
        while b"\0" not in self._unread:
            if not select.select([pipe], [], [], _PATIENCE)[0] or not (chunk := os.read(pipe, 1 << 20)):
                raise Failure(f"Chromium gave no answer. Its stderr ends:\n{self._stderr.read_text()[-2000:]}")
            self._unread += chunk
        text, self._unread = self._unread.split(b"\0", 1)
        message: Json = json.loads(text)
        match message.get("method"):
            case "Page.loadEventFired":
                self._loaded = True
            case "Runtime.exceptionThrown" | "Runtime.consoleAPICalled" | "Log.entryAdded":
                self.complaints.append(message["params"])
            case "Network.requestWillBeSent":
                self.requests.append(message["params"]["request"]["url"])
        return message
