"""Measure a model's accuracy, overall and for each class. For boxes that is COCO mAP.

examples:
  deployrt eval --model best.onnx --annotations data.yaml --curves curves.png
  deployrt eval --model yolov8n --images val2017 --annotations instances_val2017.json
"""

from __future__ import annotations

import argparse
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING

from deployrt.cli.common import (
    ExitCode,
    add_job_arguments,
    add_runtime_arguments,
    option_from,
    positive_int,
)
from deployrt.cli.console import print_json, print_table, progress_bars
from deployrt.cli.models import add_model_arguments, keywords_from, spec_from
from deployrt.cli.pixel_flag import add_pixel_argument
from deployrt.errors import OptionError
from deployrt.log import logger

if TYPE_CHECKING:
    from deployrt.jobs.evaluate import Evaluation

JSON_VERSION = 1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--images",
        "--data_dir",
        type=Path,
        metavar="FOLDER",
        help="the images, unless the annotations tell where they are",
    )
    parser.add_argument(
        "--annotations",
        "--ann_file",
        required=True,
        metavar="PATH",
        help="the truth about them. For boxes: COCO JSON, a YOLO data.yaml or folder of labels, "
        "or a folder of VOC XML",
    )
    add_model_arguments(parser, "the lowest score to keep. Default: the export's own, or else 0.01")
    parser.add_argument(
        "--max-boxes", type=positive_int, metavar="N", help="the most boxes to keep in an image"
    )
    parser.add_argument(
        "--curves", type=Path, metavar="PICTURE", help="draw precision and recall, as .png or .jpg"
    )
    add_pixel_argument(parser)
    parser.add_argument("--json", action="store_true", help="print JSON instead of tables")
    add_job_arguments(add_runtime_arguments(parser))


def run(args: argparse.Namespace) -> int:
    from deployrt.jobs.decoders import check_gpu_decode
    from deployrt.jobs.evaluate import images_folder, score_images
    from deployrt.jobs.sinks.files import writing
    from deployrt.vision.job_option import option_for_job
    from deployrt.vision.loader import model_class, start_model

    option = option_from(args)
    option.trt_option.requested_batch_size = args.batch_size
    # All that can be wrong with the inputs is found before a backend spends minutes starting.
    spec = spec_from(args, option)
    settings = spec.settings_for("score", max_boxes=args.max_boxes, **keywords_from(args))
    scorer = model_class(spec).scorer(spec, args.annotations)
    paths = scorer.images(images_folder(args.images, args.annotations))
    if args.curves:
        _check_curves(args.curves, scorer, paths)
    if args.gpu_decode:
        check_gpu_decode(needs_pixels=False, option=option)
    option = option_for_job(spec, option, len(paths))
    with start_model(replace(spec, settings=settings), option) as model, progress_bars() as bars:
        evaluation = score_images(
            model, scorer, paths, settings, args.batch_size, bars, args.gpu_decode
        )
        chosen = model.report.chosen
    used = {"model": args.model, "backend": chosen.backend, "precision": chosen.precision}
    (_print_json if args.json else _print_tables)(evaluation, used | scorer.describe(settings))
    if args.curves and evaluation.curves:
        with writing(args.curves):
            logger.info("Curves: %s", evaluation.curves.save(args.curves))
    return ExitCode.OK


def _check_curves(path: Path, scorer: object, images: list[Path]) -> None:
    from deployrt.media.files import file_ids
    from deployrt.results.picture_files import check_suffix
    from deployrt.vision.detection.scoring import CocoScorer

    if not isinstance(scorer, CocoScorer):
        raise OptionError(
            "--curves draws the precision and recall of boxes, which this model lacks"
        )
    check_suffix(path)
    if path.exists() and file_ids([path]) & file_ids(images):
        raise OptionError(f"Writing {path} would overwrite an input. Choose another name.")


def _print_json(evaluation: Evaluation, used: dict[str, object]) -> None:
    figures = {one.name: getattr(evaluation, one.name) for one in fields(evaluation) if one.repr}
    classes = [score._asdict() for score in evaluation.classes]
    print_json({"version": JSON_VERSION, **used, **figures, "classes": classes})


def _print_tables(evaluation: Evaluation, used: dict[str, object]) -> None:
    *details, totals = evaluation.tables
    for table in details:
        print_table(table)
        print()
    settings = ", ".join(f"{name} {value}" for name, value in used.items() if value is not None)
    print_table([*totals, ("with", settings)])
