"""Running a model over images and videos, and writing what it finds."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from threading import Event
from typing import Any, TextIO

from deployrt.errors import OptionError
from deployrt.jobs.decoders import check_gpu_decode
from deployrt.jobs.outputs import Outputs
from deployrt.jobs.plan import Plan, find
from deployrt.jobs.progress import OnProgress
from deployrt.jobs.run import Run, Totals
from deployrt.jobs.sinks import Sink
from deployrt.jobs.sinks.training_files import TrainingFiles
from deployrt.jobs.tracks import Tracking
from deployrt.media.sampling import Sampling
from deployrt.tracking.tracker import Anchor
from deployrt.vision.model import Model

PathLike = str | os.PathLike[str]


def predict_all(
    model: Model[Any],
    sources: PathLike | int | Iterable[PathLike | int],
    *,
    output: PathLike | None = None,
    json_lines: PathLike | TextIO | None = None,
    coco: PathLike | TextIO | None = None,
    annotations: PathLike | None = None,
    classes: Iterable[str | int] | str | int | None = None,
    resume: bool = False,
    sinks: Sequence[Sink[Any]] = (),
    progress: OnProgress | None = None,
    stop: Event | None = None,
    batch_size: int | None = None,
    gpu_decode: bool = False,
    stride: int = 1,
    start: float | str | None = None,
    end: float | str | None = None,
    track: bool = False,
    lines: Iterable[Any] = (),
    zones: Iterable[Any] = (),
    anchor: Anchor = "center",
    lost_seconds: float = 1.0,
    csv: PathLike | TextIO | None = None,
    save_txt: bool = False,
    save_crops: bool = False,
    tags: bool = True,
    class_conf: Mapping[Any, float] | None = None,
    **keywords: Any,
) -> Totals:
    """Do what ``deployrt predict`` does, with its default thresholds.

    ``sources`` are images, videos, folders, patterns and cameras. One that cannot be read is logged
    and counted, and the rest go on. ``output`` is the folder for annotated copies, and
    ``annotations`` gives the ids for ``coco``. ``resume`` skips what ``json_lines`` already holds.
    ``sinks`` get each new record too. Setting ``stop`` ends the run after the next record.
    ``batch_size`` caps the model's ``max_batch``. Of a video, every ``stride``-th frame runs, from
    ``start`` until before ``end``. ``lines``, ``zones`` and ``anchor`` are a ``Tracker``'s, and the
    first two imply ``track``. ``save_txt`` and ``save_crops`` add YOLO labels and crops to
    ``output``. ``class_conf`` gives classes their own thresholds. ``keywords`` are the model's,
    such as ``conf_threshold``.
    """
    if batch_size is not None and batch_size < 1:
        raise OptionError(f"batch_size must be at least 1, not {batch_size}")
    folder, truth = (None if path is None else Path(path) for path in (output, annotations))
    lines_to, coco_to, csv_to = (
        Path(report) if isinstance(report, str | os.PathLike) else report
        for report in (json_lines, coco, csv)
    )
    training = TrainingFiles.of(folder, save_txt, save_crops)
    outputs = Outputs(folder, lines_to, coco_to, truth, resume, csv_to, training, tags)
    words = [sources] if isinstance(sources, str | os.PathLike | int) else list(sources)
    classes = [classes] if isinstance(classes, str | int) else classes
    sampling = Sampling.of(stride, start, end)
    tracking = Tracking.of(track, lines, zones, anchor, lost_seconds)
    found = find(words, outputs)
    plan = Plan(model.spec, found, outputs, classes, keywords, sampling, tracking, class_conf)
    if gpu_decode:
        check_gpu_decode(outputs.needs_pixels)
    return Run(plan, model, progress, stop, None, batch_size, gpu_decode).write(sinks)
