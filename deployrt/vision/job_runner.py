"""The runner of a job that has one model to itself."""

from __future__ import annotations

from typing import Any

from deployrt.vision.job_option import LONG_JOB
from deployrt.vision.model import Model
from deployrt.vision.runner import Runner


class JobRunner(Runner):
    """Runs the model, and as many clones as its backend has room for."""

    def __init__(self, model: Model[Any], length: float, batch_size: int | None = None) -> None:
        self._clones = [model.clone() for _ in range(model.calls_at_once - 1)]
        warm_up = model.warm_up if length >= LONG_JOB else None
        super().__init__([model, *self._clones], max_batch=batch_size, warm_up=warm_up)

    def close(self) -> None:
        super().close()
        for clone in self._clones:
            clone.close()
