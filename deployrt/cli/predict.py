"""Run a model on images, videos and cameras, and count and draw what it finds.

examples:
  deployrt predict
  deployrt predict photos/ street.mp4 --model yolov8n --classes person,car
  deployrt predict "photos/*.png" --model yolov8n.onnx --json - --no-save
  deployrt predict rtsp://camera/door --classes person --line 320,0,320,480 --csv door.csv
"""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Sequence
from contextlib import ExitStack, redirect_stdout
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from deployrt.cli.common import (
    ExitCode,
    add_job_arguments,
    add_runtime_arguments,
    option_from,
    positive_int,
)
from deployrt.cli.console import progress_bars, say
from deployrt.cli.frame_flags import add_frame_arguments
from deployrt.cli.models import add_model_arguments, keywords_from, spec_from
from deployrt.cli.on_ray import check_ray_arguments, records_from_ray
from deployrt.cli.pixel_flag import add_pixel_argument
from deployrt.cli.result_flags import (
    add_class_conf_argument,
    add_result_arguments,
    training_files_from,
)
from deployrt.cli.signals import stop_on_signal
from deployrt.cli.tuning import tuned_for_jobs
from deployrt.errors import InputError, OptionError
from deployrt.log import logger
from deployrt.option import RuntimeOption

if TYPE_CHECKING:
    from deployrt.jobs.outputs import Outputs
    from deployrt.jobs.plan import Plan
    from deployrt.jobs.run import Totals
    from deployrt.vision.composite_spec import Spec

DEFAULT_OUTPUT = "predictions"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "sources",
        nargs="*",
        metavar="SOURCE",
        help="an image, video, folder, glob pattern, webcam index, or rtsp:// or http:// stream. "
        "Default: a bundled photo",
    )
    add_model_arguments(parser, "the lowest score to keep. Default for boxes: 0.5")
    parser.add_argument(
        "--classes",
        nargs="+",
        action="extend",
        metavar="NAME",
        help="keep only these classes, by name or id: person,car",
    )
    add_class_conf_argument(parser)

    add_pixel_argument(parser)
    add_frame_arguments(parser)

    output = parser.add_argument_group("what is written")
    output.add_argument(
        "--output",
        "-o",
        type=Path,
        metavar="FOLDER",
        help=f"where the annotated copies go. Default: {DEFAULT_OUTPUT}",
    )
    output.add_argument("--no-save", action="store_true", help="write no annotated copies")
    add_result_arguments(output)
    output.add_argument(
        "--json", metavar="FILE", help="write a JSON line for each image or frame; - is stdout"
    )
    output.add_argument("--csv", metavar="FILE", help="write a row for each finding; - is stdout")
    output.add_argument("--coco", metavar="FILE", help="write COCO results; - is stdout")
    output.add_argument(
        "--annotations", metavar="FILE", help="take the ids for --coco from these COCO annotations"
    )
    output.add_argument(
        "--resume", action="store_true", help="go on from where the lines in --json FILE end"
    )

    add_job_arguments(add_runtime_arguments(parser))
    cluster = parser.add_argument_group("many workers")
    cluster.add_argument(
        "--ray",
        nargs="?",
        const="",
        metavar="ADDRESS",
        help="spread the images over a Ray cluster; with no address, over a local one",
    )
    cluster.add_argument("--workers", type=positive_int, metavar="N", help="the number of them")


def run(args: argparse.Namespace) -> int:
    from deployrt.jobs.decoders import check_gpu_decode
    from deployrt.jobs.run import Run
    from deployrt.jobs.sinks.counts import CountsSink
    from deployrt.results.names import class_name
    from deployrt.vision.job_option import option_for_job
    from deployrt.vision.loader import model_class, start_model

    option = option_from(args)
    option.trt_option.requested_batch_size = args.batch_size
    check_ray_arguments(args)
    spec, plan = _plan(args, option, _outputs(args))
    if args.gpu_decode:
        check_gpu_decode(plan.outputs.needs_pixels, option)
    counts = None
    if "-" not in (args.json, args.coco, args.csv):
        wanted = [class_name(spec.labels, label) for label in plan.selection.classes or ()]
        is_lone = len(plan.images) + len(plan.videos) == 1
        countable = model_class(spec).task != "semantic"
        counts = CountsSink(partial(say, stdout=sys.stdout), is_lone, wanted, countable)
    with ExitStack() as stack:
        # The sinks hold the real stdout. Ray prints a worker's death on whichever is current.
        stack.enter_context(redirect_stdout(sys.stderr))
        on_ray = None if args.ray is None else partial(records_from_ray, args, option, plan)
        model = None
        if plan.videos_left or plan.cameras or (plan.images_left and not on_ray):
            suiting = option_for_job(spec, option, plan.length(with_images=not on_ray))
            model = start_model(replace(spec, settings=plan.settings), suiting)
            stack.enter_context(model)
        with stop_on_signal() as stop:
            with progress_bars() as bars, tuned_for_jobs():
                job = Run(plan, model, bars, stop, on_ray, args.batch_size, args.gpu_decode)
                totals = job.write(counts=counts)
            if totals.complete or not stop.is_set():
                _sum_up(totals, plan)
    return ExitCode.OK


def _outputs(args: argparse.Namespace) -> Outputs:
    from deployrt.jobs.outputs import Outputs

    lines, coco, table = (
        sys.stdout if name == "-" else Path(name) if name else None
        for name in (args.json, args.coco, args.csv)
    )
    annotations = Path(args.annotations) if args.annotations else None
    folder = args.output or Path(DEFAULT_OUTPUT)
    copies, training = None if args.no_save else folder, training_files_from(args, folder)
    if args.output and not (copies or training):
        raise OptionError("--output is not allowed with --no-save, which leaves it empty")
    tags = not args.hide_tags
    return Outputs(copies, lines, coco, annotations, args.resume, table, training, tags)


def _plan(args: argparse.Namespace, option: RuntimeOption, outputs: Outputs) -> tuple[Spec, Plan]:
    from deployrt.hub.sample import PHOTO_CREDIT, sample_photo
    from deployrt.jobs.outputs import model_files
    from deployrt.jobs.plan import Plan, find
    from deployrt.jobs.tracks import Tracking
    from deployrt.media.sampling import Sampling

    sampling = Sampling.of(args.stride, args.start, args.end)
    tracking = Tracking.of(args.track, args.line, args.zone, args.anchor, args.lost_seconds)
    settings_files = map(Path, filter(None, [args.labels, args.model_config_file]))
    outputs.protect([*model_files(Path(args.model).expanduser()), *settings_files])
    spec, words, classes = None, args.sources, args.classes
    if classes:  # Only the model knows which of these words are classes.
        spec = spec_from(args, option)
        strays = [word for word in classes if _is_source(word, spec.labels)]
        words, classes = [*words, *strays], [word for word in classes if word not in strays]
    if not words:
        logger.info("No source was given, so this is the bundled photo (%s)", PHOTO_CREDIT)
    found = find(words or [sample_photo()], outputs)
    spec = spec or spec_from(args, option)
    keywords, class_conf = keywords_from(args), dict(args.class_conf)
    return spec, Plan(spec, found, outputs, classes, keywords, sampling, tracking, class_conf)


def _is_source(word: str, labels: Sequence[str]) -> bool:
    """Whether ``--classes`` has taken a source that followed it."""
    from deployrt.jobs.selection import class_ids
    from deployrt.media.files import MEDIA_SUFFIXES

    try:
        class_ids([word], labels)
    except OptionError:
        is_path = any(sign in word for sign in ("*", "/", os.sep))
        return is_path or os.path.lexists(word) or Path(word).suffix.lower() in MEDIA_SUFFIXES
    if os.path.lexists(word):
        logger.info("--classes takes %s for a class. For the source, write ./%s", word, word)
    return False


def _sum_up(totals: Totals, plan: Plan) -> None:
    if totals.resumed:
        logger.info("%d images and frames were done already", totals.resumed)
    if totals.done > 1:
        logger.info(
            "%d images and frames, %.1f a second", totals.done, totals.done / totals.seconds
        )
    if totals.done and (folder := plan.outputs.copies):
        first, *others = plan.copies.values()
        lone = folder / first.name
        logger.info("Annotated: %s", lone if not others and lone.exists() else folder)
    if totals.failed:
        rest = " The rest were processed." if totals.complete else ""
        raise InputError(f"{totals.failed} of the inputs could not be read.{rest}")
