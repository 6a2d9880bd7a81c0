"""A prediction before its backend starts: every check is made, and every output has its name."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from deployrt.cache import make_key
from deployrt.configs.annotations import read_annotations
from deployrt.errors import InputError, OptionError
from deployrt.jobs.outputs import Outputs, model_files
from deployrt.jobs.resume import Earlier
from deployrt.jobs.selection import ClassThresholds, Selection, class_ids
from deployrt.jobs.sinks import Sink
from deployrt.jobs.sinks.coco import CocoFile, CocoIds, CocoStream
from deployrt.jobs.sinks.copies import ImageCopies
from deployrt.jobs.sinks.files import is_stream, writing
from deployrt.jobs.sinks.json_lines import JsonLinesFile, JsonLinesStream
from deployrt.jobs.sinks.table import TableFile, TableStream
from deployrt.jobs.sinks.video_copies import VideoCopies
from deployrt.jobs.tracks import Tracking
from deployrt.media.addresses import Camera, cameras_named, file_stem, is_camera
from deployrt.media.files import Source, find_sources, name_copies
from deployrt.media.sampling import EVERY_FRAME, Sampling
from deployrt.media.video import VideoReader
from deployrt.vision.composite_spec import Spec
from deployrt.vision.job_option import LONG_JOB


class Found(NamedTuple):
    sources: list[Source]
    problems: list[InputError]  # With the words that named no file.
    cameras: list[Camera]


def find(words: Sequence[Any], outputs: Outputs) -> Found:
    """It is an error if no word names a file or a camera."""
    paths = [word for word in words if not is_camera(word)]
    files = find_sources(paths, outputs.copies and outputs.copies.absolute())
    found = Found(*files, cameras_named(words))
    if not (found.sources or found.cameras):
        raise InputError("\n".join(map(str, found.problems)) or "No source was given")
    if found.cameras and outputs.resume:
        raise OptionError("--resume is for files. Give each run of a camera a --json of its own.")
    return found


class Plan:
    def __init__(
        self,
        spec: Spec,
        found: Found,
        outputs: Outputs,
        classes: Iterable[str | int] | None,
        keywords: Mapping[str, Any],
        sampling: Sampling = EVERY_FRAME,
        tracking: Tracking | None = None,
        class_conf: Mapping[Any, float] | None = None,
    ) -> None:
        self.outputs, self.problems, self.sampling = outputs, found.problems, sampling
        self.images = [source.path for source in found.sources if not source.is_video]
        self.videos = [source.path for source in found.sources if source.is_video]
        self.cameras, self._sources, self._labels = found.cameras, found.sources, spec.labels
        self.keywords, self.settings = dict(keywords), spec.settings_for("show", **keywords)
        thresholds = None
        if class_conf:
            thresholds = ClassThresholds.of(class_conf, replace(spec, settings=self.settings))
            self.keywords["conf_threshold"] = thresholds.lowest
            self.settings = spec.settings_for("show", **self.keywords)
        self.tracking = tracking and tracking.suiting(replace(spec, settings=self.settings))
        if outputs.training:
            outputs.training.check(spec)
        about_frames = [repr(one) for one in (sampling, tracking) if one not in (EVERY_FRAME, None)]
        if about_frames and not (self.videos or self.cameras):
            flags = "--track, --line and --zone" if tracking else "--stride, --start and --end"
            raise OptionError(f"{flags} are for frames, and no source is a video or a camera")
        wanted = None if classes is None else class_ids(classes, spec.labels)
        self.selection = Selection(spec.labels, wanted, thresholds)

        networks = [Path(part.store.source.name) for part in spec.parts]
        files = [*self.images, *self.videos]
        inputs = outputs.protect([*files, *(one for net in networks for one in model_files(net))])
        self.copies: dict[Path, Path] = {}
        if outputs.copies:
            began = time.strftime("%Y%m%d-%H%M%S")  # No later run could make that copy again.
            live = [
                Source(Path(one.name), Path(f"{file_stem(one.name)}_{began}.mp4"))
                for one in self.cameras
            ]
            self.copies = name_copies([*found.sources, *live], outputs.copies.absolute(), inputs)
        annotations = read_annotations(outputs.annotations) if outputs.annotations else None
        self._coco_ids = CocoIds(self.images, spec.labels, annotations) if outputs.coco else None

        stores = [part.store.key for part in spec.parts]
        facts = (stores, repr(self.settings), spec.labels, wanted and sorted(wanted))
        self._setup = make_key(*facts, *about_frames, *[repr(thresholds)] * bool(thresholds))[:8]
        self.earlier = Earlier()
        if outputs.resume and isinstance(outputs.json_lines, Path):
            self.earlier = Earlier.read(outputs.json_lines, self._setup, files)
        self.images_left, self.videos_left = (
            [path for path in paths if not self.earlier.is_done(path)]
            for paths in (self.images, self.videos)
        )
        outputs.check_writable()

    def length(self, with_images: bool = True) -> float:
        """About how many pictures are left. Videos are opened only until the job is long."""
        length: float = len(self.images_left) if with_images else 0
        length += LONG_JOB * (len(self.cameras) > 1)  # A lone one's frames come singly.
        for path in self.videos_left:
            if length >= LONG_JOB:
                break
            with suppress(InputError), closing(VideoReader(path, 1, self.sampling)) as video:
                length += video.likely_length
        return length

    @property
    def save_copy(self) -> Callable[..., None] | None:
        """For another process: takes an image's absolute path, its pixels and its result."""
        copies = ImageCopies(self.copies, self.outputs.tags)
        return partial(copies.save, self.selection) if self.copies else None

    def sinks(self, streams: ExitStack) -> Iterator[Sink[Any]]:
        """Opens each in turn. Copies come first, so that a JSON line means its copy exists."""
        if self.copies:
            yield ImageCopies(self.copies, self.outputs.tags)
            yield VideoCopies(self.copies, self.outputs.tags)
        if self.outputs.training:
            yield from self.outputs.training.sinks(self._sources, self._labels)
        reports = self.outputs.json_lines, self.outputs.coco, self.outputs.csv
        lines, coco, table = (_opened(one, streams) for one in reports)
        if table:
            yield TableFile(table) if isinstance(table, Path) else TableStream(table)
        if coco and self._coco_ids:
            ids = self._coco_ids
            yield CocoFile(coco, ids) if isinstance(coco, Path) else CocoStream(coco, ids)
        if isinstance(lines, Path):
            yield JsonLinesFile(lines, self._setup, self.earlier)
        elif lines:
            yield JsonLinesStream(lines, self._setup)


def _opened(report: Path | TextIO | None, streams: ExitStack) -> Path | TextIO | None:
    if not (isinstance(report, Path) and is_stream(report)):
        return report

    def close() -> None:
        with writing(report):
            stream.close()

    with writing(report):
        stream = report.open("w", encoding="utf-8")
    streams.callback(close)
    return stream
