"""A prediction before its backend starts: every check is made, and every output has its name."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from deployrt.cache import make_key
from deployrt.configs.annotations import read_annotations
from deployrt.errors import InputError, OptionError
from deployrt.jobs.outputs import Outputs, model_files
from deployrt.jobs.resume import Earlier
from deployrt.jobs.selection import Selection, class_ids
from deployrt.jobs.sinks import Sink
from deployrt.jobs.sinks.coco import CocoFile, CocoIds, CocoStream
from deployrt.jobs.sinks.copies import ImageCopies
from deployrt.jobs.sinks.files import is_stream, writing
from deployrt.jobs.sinks.json_lines import JsonLinesFile, JsonLinesStream
from deployrt.jobs.sinks.video_copies import VideoCopies
from deployrt.media.files import Source, find_sources, name_copies
from deployrt.media.sampling import EVERY_FRAME, Sampling
from deployrt.media.video import VideoReader
from deployrt.vision.job_option import LONG_JOB
from deployrt.vision.pipeline.spec import ModelSpec


class Found(NamedTuple):
    sources: list[Source]
    problems: list[InputError]  # With the words that named no file.


def find(words: Sequence[str | os.PathLike[str]], outputs: Outputs) -> Found:
    """It is an error if no word names a file."""
    found = Found(*find_sources(words, outputs.copies and outputs.copies.absolute()))
    if not found.sources:
        raise InputError("\n".join(map(str, found.problems)) or "No source was given")
    return found


class Plan:
    def __init__(
        self,
        spec: ModelSpec,
        found: Found,
        outputs: Outputs,
        classes: Iterable[str | int] | None,
        keywords: Mapping[str, Any],
        sampling: Sampling = EVERY_FRAME,
    ) -> None:
        self.outputs, self.problems, self.sampling = outputs, found.problems, sampling
        self.images = [source.path for source in found.sources if not source.is_video]
        self.videos = [source.path for source in found.sources if source.is_video]
        if sampling != EVERY_FRAME and not self.videos:
            raise OptionError("--stride, --start and --end choose frames, and no source is a video")
        self.settings = spec.settings_for("show", **keywords)
        wanted = None if classes is None else class_ids(classes, spec.labels)
        self.selection = Selection(spec.labels, wanted)

        networks = [Path(part.store.source.name) for part in spec.parts]
        files = [*self.images, *self.videos]
        inputs = outputs.protect([*files, *(one for net in networks for one in model_files(net))])
        self.copies: dict[Path, Path] = {}
        if outputs.copies:
            self.copies = name_copies(found.sources, outputs.copies.absolute(), inputs)
        annotations = read_annotations(outputs.annotations) if outputs.annotations else None
        self._coco_ids = CocoIds(self.images, spec.labels, annotations) if outputs.coco else None

        stores = [part.store.key for part in spec.parts]
        facts = (stores, repr(self.settings), spec.labels, wanted and sorted(wanted))
        self._setup = make_key(*facts, *[repr(sampling)] * (sampling != EVERY_FRAME))[:8]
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
        for path in self.videos_left:
            if length >= LONG_JOB:
                break
            with suppress(InputError), closing(VideoReader(path, 1, self.sampling)) as video:
                length += video.likely_length
        return length

    @property
    def save_copy(self) -> Callable[..., None] | None:
        """For another process: takes an image's absolute path, its pixels and its result."""
        return partial(ImageCopies(self.copies).save, self.selection) if self.copies else None

    def sinks(self, streams: ExitStack) -> Iterator[Sink[Any]]:
        """Opens each in turn. Copies come first, so that a JSON line means its copy exists."""
        if self.copies:
            yield ImageCopies(self.copies)
            yield VideoCopies(self.copies)
        lines, coco = (
            _opened(one, streams) for one in (self.outputs.json_lines, self.outputs.coco)
        )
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
