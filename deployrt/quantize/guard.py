"""Scoring a model on the images that are kept out of calibration."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from deployrt.errors import InputError
from deployrt.jobs.progress import OnProgress, Progress, reported
from deployrt.log import logger
from deployrt.media.files import find_sources
from deployrt.media.items import image_item
from deployrt.quantize.tasks import Task
from deployrt.vision.loader import model_class
from deployrt.vision.model import Model
from deployrt.vision.pipeline.spec import ModelSpec
from deployrt.vision.runner import Runner

MOST_CALIBRATED, MOST_HELD_OUT = 100, 200
_MAX_DROP = 0.015  # Of true accuracy.
_FEW_IMAGES = 20
_GROUPS = 8  # Of images, left out in turn for the uncertainty.


class Guard:
    """It parts the images, and holds FP32's results for those that it keeps out."""

    def __init__(
        self,
        spec: ModelSpec,
        task: Task,
        images: str | os.PathLike[str],
        annotations: str | os.PathLike[str] | None,
        progress: OnProgress | None,
    ) -> None:
        self._task, self._progress, self._settings = task, progress, spec.settings_for("score")
        self._scorer: Any = None  # Those of these tasks can score some of their images: ``only``.
        if annotations is not None:
            self._scorer = model_class(spec).scorer(spec, annotations)
        paths = self._scorer.images(Path(images)) if self._scorer else _find_images(images)
        if len(paths) < 2:
            raise InputError(
                f"{images} has {len(paths)} of the 2 images that it takes to calibrate and to "
                f"check. Give at least {_FEW_IMAGES}, like those that the model will run on."
            )
        if len(paths) < _FEW_IMAGES:
            logger.warning("%d images calibrate and prove little. Give 50 or more.", len(paths))
        # In turns, as the files may be sorted by class or by time.
        self.calibration = _spread(paths[::2], MOST_CALIBRATED)
        self._places = _spread(range(1, len(paths), 2), MOST_HELD_OUT)
        self.held_out = [paths[place] for place in self._places]
        self.metric = task.metric if self._scorer else task.stand_in
        self.usual_limit = _MAX_DROP if self._scorer else task.max_disagreement

    def learn(self, original: Model[Any]) -> None:
        self._expected = self.run(original, "FP32")
        self.original_score = self.score(self._expected)

    def run(self, model: Model[Any], stage: str) -> list[Any]:
        start = Progress(stage, "image", 0, len(self.held_out))
        results, self._sizes = [], []
        with (
            Runner([model]) as runner,
            closing(runner.map(map(image_item, self.held_out), self._settings)) as records,
        ):
            for record in reported(records, start, self._progress):
                if record.error:
                    raise record.error
                results.append(record.result)
                self._sizes.append(record.size)
        return results

    def score(self, results: Sequence[Any], among: Sequence[int] | None = None) -> float:
        among = range(len(results)) if among is None else among
        if self._scorer is None:
            sides = ([side[at] for at in among] for side in (self._expected, results))
            return self._task.agreement(*sides)
        scorer = self._scorer.only([self._places[at] for at in among])
        first = results is self._expected and len(among) == len(results)
        for at in among:
            scorer.add(results[at], self._sizes[at])
        with quietly(logging.NOTSET if first else logging.ERROR):  # It has warned the first time.
            figure = next(iter(scorer.finish().metrics.values()))
        if figure is None:
            raise InputError("Nothing is annotated in the images that are kept out of calibration")
        return float(figure)

    def uncertainty(self, results: Sequence[Any]) -> float | None:
        """The standard error of the loss, by the jackknife. None for too few images."""
        groups, losses = min(_GROUPS, len(results)), []
        for group in range(groups if groups > 1 else 0):
            rest = [at for at in range(len(results)) if at % groups != group]
            with suppress(InputError):  # All the truth was in that group.
                losses.append(self.score(self._expected, rest) - self.score(results, rest))
        if len(losses) < 2:
            return None
        error = float(np.std(losses) * (len(losses) - 1) ** 0.5)
        if self._task.right_or_wrong:  # A few images that all agree have no spread to measure.
            share = abs(self.original_score - self.score(results))
            return max(error, _error_of_share(share, len(results)))
        return error


def _error_of_share(share: float, count: int) -> float:
    """Agresti and Coull's standard error, which adds two cases of each kind."""
    adjusted = (share * count + 2) / (count + 4)
    return float((adjusted * (1 - adjusted) / (count + 4)) ** 0.5)


def _find_images(folder: str | os.PathLike[str]) -> list[Path]:
    sources, problems = find_sources([folder])
    if problems:
        raise problems[0]
    return [source.path for source in sources if not source.is_video]


def _spread(items: Sequence[Any], most: int) -> list[Any]:
    count = min(len(items), most)
    return [items[at * len(items) // count] for at in range(count)]


@contextmanager
def quietly(least: int) -> Iterator[None]:
    """Drop the messages below a level."""

    def passes(record: logging.LogRecord) -> bool:
        return record.levelno >= least

    logger.addFilter(passes)
    try:
        yield
    finally:
        logger.removeFilter(passes)
