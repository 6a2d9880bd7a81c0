"""Paddle takes seconds to import, so tests of models can pass one process on to the next."""

from contextlib import contextmanager

import pytest

from deployrt.backends.paddle import predictor
from deployrt.backends.paddle.process import PaddleProcess


@contextmanager
def reusing_paddle_processes():
    """Closing a model unloads it and keeps its process. Not for tests of that process's life."""
    idle = []

    class Lent:
        def __init__(self, show_log):
            self._process = idle.pop() if idle else PaddleProcess(show_log)
            self.call = self._process.call

        @property
        def alive(self):
            return self._process.alive

        def close(self):
            if self.alive:
                for twin in (True, False):
                    self.call({"action": "drop", "twin": twin}, {})
                idle.append(self._process)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(predictor, "PaddleProcess", Lent)
        try:
            yield
        finally:
            for process in idle:
                process.close()
