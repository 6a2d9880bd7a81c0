"""The work of ``deployrt predict``."""

from __future__ import annotations

import argparse
import os
import sys
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

import cv2
import numpy as np

from deployrt.cache.files import write_problem
from deployrt.cli.common import ExitCode, option_from
from deployrt.cli.console import printable, progress_bar
from deployrt.cli.models import class_ids, spec_from
from deployrt.cli.records import CocoIds, CocoWriter, JsonLinesWriter, Record, TextWriter, Writer
from deployrt.configs.annotations import read_annotations
from deployrt.errors import InputError, OptionError
from deployrt.hub.sample import PHOTO_CREDIT, sample_photo
from deployrt.log import logger
from deployrt.media.files import (
    IMAGE_SUFFIXES,
    VIDEO_SUFFIXES,
    FileId,
    Source,
    file_ids,
    find_sources,
    name_copies,
)
from deployrt.media.video import VideoReader, VideoWriter
from deployrt.option import RuntimeOption
from deployrt.results.detection import DetectionResult, class_name
from deployrt.results.drawing import annotate
from deployrt.vision.loader import start_detector
from deployrt.vision.prefetch import detect_each, read_images

if TYPE_CHECKING:
    from deployrt.vision.detection.model import Detector

Outcome = tuple[Path, Record | InputError]


@dataclass(frozen=True)
class Job:
    """What is done with each result. Ray's workers get a copy."""

    conf: float
    iou: float | None
    labels: tuple[str, ...]
    classes: tuple[int, ...] | None
    copies: dict[Path, Path]  # Each annotated copy by its source, both absolute.

    def select(self, result: DetectionResult) -> DetectionResult:
        selected = result.filter(classes=self.classes)
        selected.names = self.labels
        return selected

    def save_copy(self, path: str | Path, image: np.ndarray, result: DetectionResult) -> None:
        if copy := self.copies.get(Path(path).absolute()):
            drawn = annotate(image, self.select(result))
            encoded, content = cv2.imencode(copy.suffix, drawn)
            if not encoded:  # JPEG ends at 65,500 pixels a side.
                logger.warning("%s is too large for %s, so it has no copy", path, copy.suffix)
                return
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(content.data)


def predict_all(args: argparse.Namespace) -> int:
    option = option_from(args)
    _check_arguments(args)
    output = None if args.no_save else args.output.absolute()
    if not args.sources:
        logger.info("No source was given, so this is the bundled photo (%s)", PHOTO_CREDIT)
    sources, problems = find_sources(args.sources or [sample_photo()], output)
    if not sources:
        raise InputError("\n".join(map(str, problems)))
    images = [source.path for source in sources if not source.is_video]
    videos = [source.path for source in sources if source.is_video]
    inputs = _protect_inputs(args, sources)
    annotations = read_annotations(args.annotations) if args.annotations else None

    spec = spec_from(args, option)
    classes = class_ids(args.classes, spec.labels) if args.classes else None
    coco_ids = CocoIds(images, spec.labels, annotations) if args.coco else None
    copies = name_copies(sources, output, inputs) if output else {}
    job = Job(args.conf, args.iou, spec.labels, classes, copies)
    if output and (reason := write_problem(output)):
        raise OSError(f"Cannot write to {output}: {reason}. Give another --output, or --no-save.")

    with ExitStack() as stack:
        runs = []
        if args.ray is not None and images:
            runs.append(_images_on_ray(images, job, args, option))
        if args.ray is None or videos:
            model = stack.enter_context(start_detector(spec, option))
            runs += [_images(images, job, model)] if args.ray is None and images else []
            runs += [_video(path, job, model) for path in videos]
        text = TextWriter(len(sources) == 1, [class_name(spec.labels, n) for n in classes or ()])
        writers = _open_writers(args, text, coco_ids, stack)
        start = time.perf_counter()
        done, failed = _write_all(runs, problems, writers)
    rate = done / (time.perf_counter() - start)
    if done > 1:
        logger.info("%d images and frames, %.1f a second", done, rate)
    if done and output:
        shown = args.output / next(iter(copies.values())).name if len(copies) == 1 else args.output
        logger.info("Annotated: %s", shown if shown.exists() else args.output)
    if failed:
        raise InputError(f"{failed} of the inputs could not be read. The rest were processed.")
    return ExitCode.OK


def _check_arguments(args: argparse.Namespace) -> None:
    if args.json and args.coco and os.path.realpath(args.json) == os.path.realpath(args.coco):
        raise OptionError("--json and --coco cannot go to the same place")
    if args.annotations and not args.coco:
        raise OptionError("--annotations needs --coco. To measure accuracy, use deployrt eval.")
    if args.workers and args.ray is None:
        raise OptionError("--workers needs --ray")
    if args.ray and (os.path.exists(args.ray) or (not args.sources and ":" not in args.ray)):
        raise OptionError(f"--ray took {args.ray} for its address. Put the sources before --ray.")
    if args.output.suffix.lower() in IMAGE_SUFFIXES | VIDEO_SUFFIXES and not args.output.is_dir():
        raise OptionError(f"--output takes a folder, and {args.output} looks like a file")
    for name in filter(None, (args.json, args.coco)):
        # "--json photo.jpg" reads like a switch and a source.
        if Path(name).suffix.lower() in IMAGE_SUFFIXES | VIDEO_SUFFIXES or os.path.isdir(name):
            raise OptionError(f"--json and --coco take a file to write, or -, which {name} is not")


def _protect_inputs(args: argparse.Namespace, sources: Sequence[Source]) -> set[FileId]:
    """Refuse a report that would replace an input. Returns the inputs."""
    model = Path(args.model).expanduser()
    others = [Path(name) for name in (args.labels, args.annotations) if name]
    parts = ("model.*", "__model__", "infer_cfg.yml", "*config.json", "*.onnx", "*.deployrt.json")
    home = model if os.path.isdir(model) else model.parent
    others += [model, *(path for part in parts for path in home.glob(part))]
    inputs = file_ids([*others, *(source.path for source in sources)])
    for name in (args.json, args.coco):
        if name not in (None, "-") and file_ids([Path(name)]) & inputs:
            raise OptionError(f"Writing {name} would overwrite an input. Choose another name.")
    return inputs


def _open_writers(
    args: argparse.Namespace, text: TextWriter, coco_ids: CocoIds | None, stack: ExitStack
) -> list[Writer]:
    def file(name: str) -> TextIO:
        if name == "-":
            return sys.stdout
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        return stack.enter_context(open(name, "w", encoding="utf-8"))

    writers: list[Writer] = [] if "-" in (args.json, args.coco) else [text]
    if args.json:
        writers.append(JsonLinesWriter(file(args.json)))
    if coco_ids:
        writers.append(CocoWriter(file(args.coco), coco_ids))
    for writer in writers:
        stack.callback(writer.close)
    return writers


def _write_all(
    runs: Sequence[Generator[Outcome, None, None]],
    problems: list[InputError],
    writers: list[Writer],
) -> tuple[int, int]:
    """Returns the numbers of records and of problems."""

    def report(path: Path | None, problem: InputError) -> None:
        logger.error("%s", printable(problem))
        for writer in writers:
            writer.add_problem(path, problem)

    for problem in problems:
        report(None, problem)
    done, failed = 0, len(problems)
    for outcomes in runs:
        with closing(outcomes):
            for path, outcome in outcomes:
                if isinstance(outcome, InputError):
                    named = path.name in str(outcome)
                    report(path, outcome if named else InputError(f"{path}: {outcome}"))
                    failed += 1
                    continue
                for writer in writers:
                    writer.add(outcome)
                done += 1
    return done, failed


def _counted(paths: Sequence[Path]) -> Iterator[Path]:
    with progress_bar(len(paths), "image") as bar:
        for path in paths:
            yield path
            bar.update()


def _images(paths: Sequence[Path], job: Job, model: Detector) -> Generator[Outcome, None, None]:
    with closing(read_images(path.absolute() for path in paths)) as frames:
        detected = detect_each(model, frames, job.conf, job.iou)
        for path, found in zip(_counted(paths), detected, strict=True):
            if isinstance(found, InputError):
                yield path, found
                continue
            image, result = found
            job.save_copy(path, image, result)
            yield path, Record(path, job.select(result), image.shape[:2])


def _images_on_ray(
    paths: Sequence[Path], job: Job, args: argparse.Namespace, option: RuntimeOption
) -> Generator[Outcome, None, None]:
    from deployrt.scaleout import predict_files

    model = Path(args.model).expanduser()
    detected = predict_files(
        [str(path.absolute()) for path in paths],
        str(model.absolute()) if model.exists() else args.model,
        option,
        address=args.ray or None,
        conf_threshold=job.conf,
        nms_iou_threshold=job.iou,
        workers=args.workers,
        annotate=job.save_copy if job.copies else None,
    )
    with closing(detected):
        for path, (_, found, size) in zip(_counted(paths), detected, strict=True):
            if isinstance(found, InputError):
                yield path, found
            else:
                assert size is not None
                yield path, Record(path, job.select(found), size)


def _video(path: Path, job: Job, model: Detector) -> Generator[Outcome, None, None]:
    try:
        video = VideoReader(path)
    except InputError as error:
        yield path, error
        return
    with ExitStack() as stack:
        stack.callback(video.close)
        frames = stack.enter_context(closing(video.frames()))
        bar = stack.enter_context(progress_bar(video.length, "frame", path.name))
        copy = job.copies.get(path.absolute())
        writer = copy and stack.enter_context(closing(VideoWriter(copy, video.rate)))
        for number, found in enumerate(detect_each(model, frames, job.conf, job.iou)):
            if isinstance(found, InputError):
                yield path, found
                return
            image, result = found[0], job.select(found[1])
            if writer:
                writer.write(annotate(image, result))
            yield path, Record(path, result, image.shape[:2], number, video.seconds[number])
            bar.update()
