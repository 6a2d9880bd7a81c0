"""OpenCV's own ONNX engine, as a third opinion when a backend and its reference disagree.

Every install has it. It runs in a child process, as it prints and may crash on a rare operator.
"""

from __future__ import annotations

import subprocess
import sys
import threading
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from deployrt.backends.base import LoadRequest, Session
from deployrt.backends.child import start_child
from deployrt.backends.messages import receive, send
from deployrt.cores import usable_cores

_MOST_SECONDS = 60  # For its whole opinion.


class OpenCvSession(Session):
    """Whatever goes wrong in the child, ``infer`` raises ``EOFError`` or ``OSError``."""

    def __init__(self, request: LoadRequest) -> None:
        self._names = [spec.name for spec in request.store.info.outputs]
        self._unsent = {"": np.frombuffer(request.onnx(), np.uint8)}
        self._child = start_child(__name__, subprocess.DEVNULL)
        self._timer = threading.Timer(_MOST_SECONDS, self._child.kill)
        self._timer.daemon = True
        self._timer.start()

    def infer(self, feeds: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        send(self._child.stdin, {"outputs": self._names}, {**self._unsent, **feeds})
        self._unsent = {}
        return receive(self._child.stdout)[1]

    def clone(self) -> Session:
        return self

    def close(self) -> None:
        self._timer.cancel()
        self._child.kill()
        with suppress(OSError), self._child:  # Closes its pipes, and waits for it.
            pass


def serve(replies: Any) -> None:
    """The first request brings the graph, as an array with no name."""
    import cv2

    cv2.setNumThreads(usable_cores())
    fields, feeds = receive(sys.stdin.buffer)
    network = cv2.dnn.readNetFromONNX(feeds.pop(""))
    while True:
        for name, array in feeds.items():
            network.setInput(array, name)
        outputs = network.forward(fields["outputs"])
        send(replies, {}, dict(zip(fields["outputs"], outputs, strict=True)))
        fields, feeds = receive(sys.stdin.buffer)
