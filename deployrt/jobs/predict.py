"""Running a model over images and videos, and writing what it finds."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from pathlib import Path
from threading import Event
from typing import Any, TextIO

from deployrt.errors import InputError
from deployrt.jobs.outputs import Outputs
from deployrt.jobs.plan import Plan, find
from deployrt.jobs.progress import OnProgress, Progress, reported
from deployrt.jobs.resume import Recalled
from deployrt.jobs.sinks import Sink
from deployrt.jobs.text import printable
from deployrt.log import logger
from deployrt.media.items import Item, failed_item, image_item
from deployrt.media.video import VideoReader
from deployrt.vision.flow import Wishes
from deployrt.vision.model import Model
from deployrt.vision.record import Record
from deployrt.vision.runner import Runner

PathLike = str | os.PathLike[str]
Records = Generator[Record, None, None]


@dataclass
class Totals:
    done: int = 0  # Images and frames that got a result in this run.
    resumed: int = 0  # Those that an earlier run had done.
    failed: int = 0  # Inputs that could not be read, or not to their end.
    complete: bool = False  # False if the run was stopped, or could read no input.
    seconds: float = 0.0


def predict_all(
    model: Model[Any],
    sources: PathLike | Iterable[PathLike],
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
    **keywords: Any,
) -> Totals:
    """Do what ``deployrt predict`` does, with its default thresholds.

    ``sources`` are images, videos, folders and glob patterns. One that cannot be read is logged
    and counted, and the rest go on. ``output`` is the folder for annotated copies, and
    ``annotations`` gives the ids for ``coco``. ``resume`` skips what ``json_lines`` already holds.
    ``sinks`` get each new record too. Setting ``stop`` ends the run after the pictures that are
    under way. ``keywords`` are the model's, such as ``conf_threshold``.
    """
    folder, truth = (None if path is None else Path(path) for path in (output, annotations))
    lines_to, coco_to = (
        Path(report) if isinstance(report, str | os.PathLike) else report
        for report in (json_lines, coco)
    )
    outputs = Outputs(folder, lines_to, coco_to, truth, resume)
    found = find([sources] if isinstance(sources, str | os.PathLike) else list(sources), outputs)
    classes = [classes] if isinstance(classes, str | int) else classes
    plan = Plan(model.spec, found, outputs, classes, keywords)
    return Run(plan, model, progress, stop).write(sinks)


class Run:
    """Images come first, then each video."""

    def __init__(
        self,
        plan: Plan,
        model: Model[Any] | None,
        progress: OnProgress | None = None,
        stop: Event | None = None,
        run_elsewhere: Callable[[Sequence[Path]], Records] | None = None,
    ) -> None:
        """``run_elsewhere`` takes the images. If nothing else is left, no model is needed."""
        self._plan, self._model, self._progress = plan, model, progress
        self._stop, self._run_elsewhere = stop or Event(), run_elsewhere

    def write(self, sinks: Sequence[Sink[Any]] = (), counts: Sink[Any] | None = None) -> Totals:
        """Run into the plan's outputs and ``sinks``. ``counts`` also gets what is resumed."""
        totals, start = Totals(), time.perf_counter()

        def close(sink: Sink[Any], failure: object, *details: object) -> None:
            totals.complete &= failure is None
            sink.close(totals.complete)

        with ExitStack() as stack:
            for sink in sinks:
                stack.push(partial(close, sink))
            ours = []
            for sink in self._plan.sinks(stack):
                stack.push(partial(close, sink))
                ours.append(sink)
            if counts:
                stack.push(partial(close, counts))
                ours.append(counts)
            with closing(self._records()) as records:
                for record in records:
                    is_new = self._admit(record, totals)
                    takers = [*ours, *sinks] if is_new else ours
                    for sink, prepared in [(sink, sink.prepare(record)) for sink in takers]:
                        sink.write(record, prepared)
            totals.complete = not self._stop.is_set() and totals.done + totals.resumed > 0
        totals.seconds = time.perf_counter() - start
        return totals

    def _admit(self, record: Record, totals: Totals) -> bool:
        """Count the record, and keep only the wanted classes. Returns whether it is new."""
        if isinstance(record.result, Recalled):
            totals.resumed += 1
            return False
        if record.error:
            logger.error("%s", printable(record.error))
            totals.failed += 1
        else:
            record.result = self._plan.selection.apply(record.result)
            totals.done += 1
        return True

    def _records(self) -> Records:
        plan = self._plan
        for problem in plan.problems:
            yield Record(failed_item("", problem), error=problem)
        yield from plan.earlier.records(plan.images)
        if plan.images_left:
            yield from self._images(plan.images_left)
        yield from plan.earlier.records(plan.videos)
        for path in self._until_stopped(plan.videos_left):
            yield from self._video(path)

    def _images(self, paths: Sequence[Path]) -> Records:
        elsewhere = self._run_elsewhere
        with closing(elsewhere(paths) if elsewhere else self._run(map(image_item, paths))) as run:
            records = self._until_stopped(run) if elsewhere else run
            yield from reported(records, Progress("", "image", 0, len(paths)), self._progress)

    def _video(self, path: Path) -> Records:
        try:
            video = VideoReader(path)
        except InputError as error:
            yield Record(failed_item(str(path), error), error=error)
            return
        with (
            closing(video),
            closing(video.items()) as frames,
            closing(self._run(frames)) as records,
        ):
            start = Progress(path.name, "frame", 0, video.length)
            for record in reported(records, start, self._progress):
                yield record
                if record.error:  # The frames after it would fail alike.
                    return

    def _run(self, items: Iterable[Item]) -> Records:
        assert self._model is not None
        plan = self._plan
        with (
            Runner([self._model], max_batch=1) as runner,
            closing(runner.map(items, plan.settings, Wishes(bool(plan.copies)))) as records,
        ):
            yield from self._until_stopped(records)

    def _until_stopped(self, steps: Iterable[Any]) -> Iterable[Any]:
        return takewhile(lambda _: not self._stop.is_set(), steps)
