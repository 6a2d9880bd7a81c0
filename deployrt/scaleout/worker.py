"""What runs in each Ray worker."""

from __future__ import annotations

import logging
import os
import pickle
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from deployrt.errors import DeployRTError, InputError
from deployrt.extras import require
from deployrt.log import logger
from deployrt.media.items import image_item
from deployrt.option import RuntimeOption
from deployrt.results.base import Result
from deployrt.scaleout.attempts import MAX_ATTEMPTS
from deployrt.vision.flow import Wishes
from deployrt.vision.loader import load
from deployrt.vision.pipeline.decoder import Use
from deployrt.vision.runner import Runner

Annotate = Callable[[str, np.ndarray, Any], object]  # The last is the task's own result.
Size = tuple[int, int]


@dataclass(frozen=True)
class Job:
    """What is the same for every file."""

    model: str
    option: RuntimeOption
    load_keywords: Mapping[str, Any]
    use: Use
    keywords: Mapping[str, float | None]
    annotate: Annotate | None


class Reply(NamedTuple):
    """An ``InputError`` is about one file. Any other error ends the run."""

    found: Result | Exception
    size: Size | None
    warnings: list[str]  # Such as a fallback to another backend, which the caller must hear of.


class _Warnings(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.messages: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.messages.append(record.getMessage())


class Worker:
    """Loads the model once. Our errors travel as values, since Ray would wrap them in its own."""

    def __init__(self, job: Job, attempts: Any) -> None:
        self._job = job
        self._attempts = attempts
        self._warnings = _Warnings()
        logger.addHandler(self._warnings)
        self._problem: Exception | None = None
        try:
            self._model = load(job.model, job.option, **job.load_keywords)
            self._settings = self._model.settings_for(job.use, **job.keywords)
            self._runner = Runner([self._model])
        except DeployRTError as error:
            self._problem = error

    def __call__(self, row: dict[str, Any]) -> dict[str, bytes]:
        index, path = int(row["index"]), os.fsdecode(row["path"])
        if require("ray", "ray").get(self._attempts.begin.remote(index)):
            found, size = self._predict(path)
            self._attempts.end.remote(index)
        else:
            reason = (
                f"{path} was skipped: {MAX_ATTEMPTS} workers died on it. Is there enough memory?"
            )
            found, size = InputError(reason), None
        warnings, self._warnings.messages = self._warnings.messages, []
        return {"reply": pickle.dumps(Reply(found, size, warnings))}

    def _predict(self, path: str) -> tuple[Result | Exception, Size | None]:
        if self._problem:
            return self._problem, None
        annotate, wishes = self._job.annotate, Wishes(keep_pixels=True)
        try:
            (record,) = self._runner.map([image_item(path)], self._settings, wishes)
            if record.error:
                return record.error, None
            if annotate and record.pixels is not None:
                annotate(path, record.pixels, record.result)
        except (DeployRTError, OSError) as error:
            return error, None
        except MemoryError:
            return InputError(f"There is not enough memory for {path}"), None
        return record.result, record.size
