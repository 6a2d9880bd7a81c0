"""A planned prediction, from its sources to its sinks."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path
from threading import Event
from typing import Any

from deployrt.cores import usable_cores
from deployrt.jobs.decoders import decoding_gpu
from deployrt.jobs.head_start import HeadStart
from deployrt.jobs.plan import Plan
from deployrt.jobs.progress import OnProgress, Progress, reported
from deployrt.jobs.resume import Recalled
from deployrt.jobs.sinks import Gathering, Sink
from deployrt.jobs.sinks.video_copies import VideoCopies
from deployrt.jobs.stages import Stages
from deployrt.jobs.text import printable
from deployrt.log import logger
from deployrt.media.items import failed_item
from deployrt.results.drawing import Spent
from deployrt.vision.job_runner import JobRunner
from deployrt.vision.model import Model
from deployrt.vision.record import Record
from deployrt.vision.runner import Runner

Records = Generator[Record, None, None]

_MOST_VIDEOS = 8
_MOST_ENCODERS = 2  # One takes nearly every core.


@dataclass
class Totals:
    done: int = 0  # Images and frames that got a result in this run.
    resumed: int = 0  # Those that an earlier run had done.
    failed: int = 0  # Inputs that could not be read, or not to their end.
    complete: bool = False  # False if the run was stopped, or could read no input.
    seconds: float = 0.0
    # By video or camera, the last frame's counts of tracks and of dropped frames.
    counts: dict[str, dict[str, Any]] = field(default_factory=dict)


class Run:
    """Images come first, then each video, then cameras. The caller's thread tracks and writes."""

    def __init__(
        self,
        plan: Plan,
        model: Model[Any] | None,
        progress: OnProgress | None = None,
        stop: Event | None = None,
        run_elsewhere: Callable[[Sequence[Path]], Records] | None = None,
        batch_size: int | None = None,
        gpu_decode: bool = False,
    ) -> None:
        """``run_elsewhere`` takes the images. If nothing else is left, no model is needed."""
        self._plan, self._model, self._progress = plan, model, progress
        self._stop, self._run_elsewhere = stop or Event(), run_elsewhere
        self._batch_size = batch_size
        self._gpu = decoding_gpu(model) if model and gpu_decode else None
        self._is_batched = model is not None and model.max_batch > 1
        length = plan.length(with_images=not run_elsewhere) if self._is_batched else 0
        self._runner = JobRunner(model, length, batch_size) if model else Runner([])
        self._ours: list[Sink[Any]] = []
        self._theirs: Sequence[Sink[Any]] = ()
        self._gathering: list[Gathering] = []
        self._is_live = False

    def write(self, sinks: Sequence[Sink[Any]] = (), counts: Sink[Any] | None = None) -> Totals:
        """Run into the plan's outputs and ``sinks``. ``counts`` also gets what is resumed."""
        totals, start = Totals(), time.perf_counter()

        def close(sink: Sink[Any], failure: object, *details: object) -> None:
            totals.complete &= failure is None
            sink.close(totals.complete)

        with ExitStack() as stack:
            for sink in sinks:
                stack.push(partial(close, sink))
            for sink in self._plan.sinks(stack):
                stack.push(partial(close, sink))
                self._ours.append(sink)
            if counts:
                stack.push(partial(close, counts))
                self._ours.append(counts)
            self._theirs, takers = sinks, [*self._ours, *sinks]
            self._stages = Stages(self._plan, self._runner, self._prepare, bool(sinks), self._gpu)
            self._gathering = [sink for sink in self._ours if isinstance(sink, Gathering)]
            with self._runner, closing(self._records()) as records:
                for record in records:
                    if record.prepared is None:
                        self._prepare(record)
                    self._count(record, totals)
                    prepared, record.prepared = record.prepared, None
                    for sink, part in zip(takers, prepared, strict=False):
                        sink.write(record, part)
            self._flush()
            is_whole = self._is_live or not self._stop.is_set()  # Cameras have no other end.
            totals.complete = is_whole and totals.done + totals.resumed > 0
        totals.seconds = time.perf_counter() - start
        return totals

    def _prepare(self, record: Record) -> None:
        """Keep only the wanted classes, and have each sink draw or encode."""
        is_new = not isinstance(record.result, Recalled)
        if is_new and not record.error:
            record.result = self._plan.selection.apply(record.result)
        if record.pixels is not None and not (self._theirs or self._plan.outputs.training):
            record.pixels = record.pixels.view(Spent)  # Only its copy is still to be made.
        takers = [*self._ours, *self._theirs] if is_new else self._ours
        record.prepared = [sink.prepare(record) for sink in takers]

    def _count(self, record: Record, totals: Totals) -> None:
        if record.extras:
            totals.counts[record.item.source] = record.extras
        if isinstance(record.result, Recalled):
            totals.resumed += 1
        elif record.error:
            self._flush()
            logger.error("%s", printable(record.error))
            totals.failed += 1
        else:
            totals.done += 1

    def _flush(self) -> None:
        for sink in self._gathering:
            sink.flush()

    def _records(self) -> Records:
        plan = self._plan
        for problem in plan.problems:
            yield Record(failed_item("", problem), error=problem)
        yield from plan.earlier.records(plan.images)
        self._flush()
        if plan.images_left and not self._stop.is_set():
            yield from self._images(plan.images_left)
        yield from plan.earlier.records(plan.videos)
        if plan.videos_left:
            yield from self._videos(plan.videos_left)
        if plan.cameras and not self._stop.is_set():
            self._is_live, start = True, Progress("cameras", "frame", 0, None)
            with closing(self._stages.cameras(self._stop)) as groups:
                yield from reported(self._each(groups), start, self._progress)

    def _images(self, paths: Sequence[Path]) -> Records:
        start = Progress("", "image", 0, len(paths))
        if self._run_elsewhere:
            with closing(self._run_elsewhere(paths)) as records:
                yield from reported(self._each([one] for one in records), start, self._progress)
        else:
            with closing(self._stages.images(paths, self._is_batched)) as groups:
                yield from reported(self._each(groups), start, self._progress)

    def _each(self, groups: Iterable[list[Record]]) -> Iterator[Record]:
        """Until the job is stopped. What is written goes out before the next group is awaited."""
        for group in groups:
            for record in group:
                yield record
                if self._stop.is_set():
                    return
            self._flush()

    def _videos(self, paths: Sequence[Path]) -> Records:
        at_once = min(self._videos_at_once(), len(paths))
        waiting, started = iter(paths), deque[tuple[Progress, HeadStart]]()
        try:
            while not self._stop.is_set():
                for path in islice(waiting, at_once - len(started)):
                    length, groups = self._stages.video(path, at_once)
                    video = HeadStart(groups, self._set_aside if started else None)
                    started.append((Progress(path.name, "frame", 0, length), video))
                if not started:
                    return
                start, video = started[0]
                yield from reported(self._frames(video), start, self._progress)
                started.popleft()[1].close()
        finally:
            for _, video in started:
                video.close()

    def _videos_at_once(self) -> int:
        """Only a batched engine outruns one decoder. A program's own sinks get whole records in
        order, which a later video could not keep for them."""
        assert self._model is not None
        if self._theirs or self._model.max_batch == 1 or self._batch_size == 1:
            return 1
        return min(_MOST_ENCODERS if self._plan.copies else _MOST_VIDEOS, usable_cores())

    def _frames(self, video: HeadStart) -> Iterator[Record]:
        for group in video.catch_up():  # To its end, even if stopped: the copy has these frames.
            yield from group
            self._flush()
        if not self._stop.is_set():
            yield from self._each(video.groups)

    def _set_aside(self, record: Record) -> list[Any]:
        """What remains to be written of a later video's frame, once its copy has it."""
        if record.prepared is None:
            self._prepare(record)
        parts = record.prepared
        for place, sink in enumerate(self._ours):
            if isinstance(sink, VideoCopies):
                sink.encode(record, parts[place])
                parts[place] = None
        return parts
