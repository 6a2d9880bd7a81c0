"""Headless Chromium, driven through its DevTools pipe."""

import base64
import json
import os
import select
import shutil
import signal
import subprocess
from contextlib import contextmanager

import pytest

NAMES = ("chromium-headless-shell", "chromium", "google-chrome")
FLAGS = (
    "--headless --remote-debugging-pipe --disable-gpu --disable-quic --no-first-run --no-pings "
    "--disable-background-networking --disable-component-update --disable-sync --no-proxy-server "
    "--disable-dev-shm-usage --autoplay-policy=no-user-gesture-required --window-size=1200,800"
)
LOOPBACK_ONLY = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
SECONDS = 120


@contextmanager
def open_tab(profile):
    found = [os.environ.get("DEPLOYRT_CHROMIUM"), *map(shutil.which, NAMES)]
    if not any(found):
        pytest.skip("there is no Chromium: install one, or set DEPLOYRT_CHROMIUM")
    command = [next(filter(None, found)), *FLAGS.split(), LOOPBACK_ONLY]
    command += [f"--user-data-dir={profile}", *["--no-sandbox"] * (os.geteuid() == 0)]
    # It reads from descriptor 3 and writes to 4.
    shell = ["sh", "-c", 'exec "$@" 3<&0 4>&1 >/dev/null 2>&1', "sh", *command]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen(shell, start_new_session=True, **pipes) as process:
        try:
            yield Tab(process)
        finally:
            os.killpg(process.pid, signal.SIGKILL)


class Tab:
    def __init__(self, process):
        self._process, self._received, self._number, self._session = process, b"", 0, {}
        self.events = []
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Network", "Runtime", "Log"):
            self.call(f"{domain}.enable")

    def call(self, method, **params):
        self._number += 1
        message = {"id": self._number, "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(message).encode() + b"\0")
        while (answer := self._read()).get("id") != self._number:
            pass
        assert "error" not in answer, answer
        return answer["result"]

    def _read(self):
        while b"\0" not in self._received:
            assert select.select([self._process.stdout], [], [], SECONDS)[0], "Chromium is silent"
            more = self._process.stdout.read(1 << 20)
            assert more, "Chromium has ended"
            self._received += more
        text, _, self._received = self._received.partition(b"\0")
        self.events.append(json.loads(text))
        return self.events[-1]

    def seen(self, method):
        """The parameters of each such event since the page was opened."""
        return [event["params"] for event in self.events if event.get("method") == method]

    def go(self, url):
        self.events.clear()
        self.call("Page.navigate", url=str(url))
        while not self.seen("Page.loadEventFired"):
            self._read()

    def run(self, script):
        """The value of a script, or of its promise."""
        done = self.call(
            "Runtime.evaluate", expression=script, awaitPromise=True, returnByValue=True
        )
        assert "exceptionDetails" not in done, done
        return done["result"].get("value")

    def drop(self, path):
        data = {"items": [], "files": [str(path)], "dragOperationsMask": 1}
        for step in ("dragEnter", "dragOver", "drop"):
            self.call("Input.dispatchDragEvent", type=step, x=600, y=100, data=data)

    def press(self, selector, key):
        code = {"Enter": 13, "End": 35, "ArrowRight": 39}[key]
        self.run(f"document.querySelector({selector!r}).focus()")
        text = {"text": "\r"} if key == "Enter" else {}
        for step, more in (("keyDown", text), ("keyUp", {})):
            self.call(
                "Input.dispatchKeyEvent", type=step, key=key, windowsVirtualKeyCode=code, **more
            )

    def type(self, selector, text):
        self.run(f"document.querySelector({selector!r}).select()")
        self.run(f"document.querySelector({selector!r}).focus()")
        self.call("Input.insertText", text=text)
        self.press(selector, "Enter")

    def screenshot(self):
        return base64.b64decode(self.call("Page.captureScreenshot")["data"])
