"""Scoring a model against annotated images."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Hashable, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from deployrt.errors import OptionError
from deployrt.jobs.decoders import decoding_gpu, image_items
from deployrt.jobs.progress import OnProgress, Progress, reported
from deployrt.vision.job_runner import JobRunner
from deployrt.vision.model import Model
from deployrt.vision.pipeline.decoder import Use
from deployrt.vision.scoring import Scorer

if TYPE_CHECKING:
    from deployrt.results.curves import Curves


@dataclass(frozen=True)
class Evaluation:
    images: int
    metrics: dict[str, float | None]  # None where nothing annotated bears on a figure.
    classes: tuple[Any, ...]  # A named tuple for each class that was scored.
    unscored: tuple[str, ...]  # Annotated classes that the model lacks.
    seconds_per_image: float  # With file reading, after the first fifth of the images.
    # The same for people.
    tables: Sequence[Sequence[Sequence[object]]] = field(default=(), repr=False, compare=False)
    curves: Curves | None = field(default=None, repr=False, compare=False)  # For boxes.


def evaluate_model(
    model: Model[Any],
    images: str | os.PathLike[str] | None,
    annotations: str | os.PathLike[str],
    *,
    labels: Sequence[str] | None = None,
    use: Use = "score",
    batch_size: int | None = None,
    progress: OnProgress | None = None,
    gpu_decode: bool = False,
    **keywords: Any,
) -> Evaluation:
    """Do what ``deployrt eval`` does: score the classes that the annotations share by name.

    ``images`` is their folder, or None where the annotations tell, as a YOLO ``data.yaml`` does.
    One that is missing or unreadable is an error, since a score over
    fewer would pass for the real one. ``labels`` replaces the model's class names. ``keywords``
    are the model's, such as ``conf_threshold``. Those not given suit scoring, or with
    ``use="call"`` are the model's current ones. ``batch_size`` caps the model's ``max_batch``.
    """
    if batch_size is not None and batch_size < 1:
        raise OptionError(f"batch_size must be at least 1, not {batch_size}")
    settings = model.settings_for(use, **keywords)
    scorer = model.scorer(replace(model.spec, labels=tuple(labels or model.labels)), annotations)
    paths = scorer.images(images_folder(images, annotations))
    return score_images(model, scorer, paths, settings, batch_size, progress, gpu_decode)


def images_folder(
    images: str | os.PathLike[str] | None, annotations: str | os.PathLike[str]
) -> Path:
    """What a scorer's ``images`` takes."""
    if images is None and Path(annotations).suffix.lower() == ".json":
        raise OptionError(f"{annotations} does not say where its images are. Give --images FOLDER.")
    return Path(annotations if images is None else images)


def score_images(
    model: Model[Any],
    scorer: Scorer[Any],
    paths: Sequence[Path],
    settings: Hashable,
    batch_size: int | None = None,
    progress: OnProgress | None = None,
    gpu_decode: bool = False,
) -> Evaluation:
    times, gpu = [time.perf_counter()], decoding_gpu(model) if gpu_decode else None
    with (
        closing(image_items(paths, gpu, model.max_batch > 1)) as items,
        JobRunner(model, len(paths), batch_size) as runner,
        closing(runner.map(items, settings)) as records,
    ):
        for record in reported(records, Progress("", "image", 0, len(paths)), progress):
            if record.error:
                raise record.error
            scorer.add(record.result, record.size)
            times.append(time.perf_counter())
    # A batch's results come at once, and so do those of clones.
    step = min(batch_size or model.max_batch, model.max_batch) * model.calls_at_once
    warm_up = min(math.ceil(len(paths) / 5), len(paths) - 1) // step * step
    seconds = (times[-1] - times[warm_up]) / (len(paths) - warm_up)
    metrics, classes, unscored, tables, curves = scorer.finish()
    return Evaluation(len(paths), metrics, classes, unscored, seconds, tables, curves)
