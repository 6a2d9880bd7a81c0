"""Measure a model's accuracy, overall and for each class. For boxes that is COCO mAP.

example:
  deployrt eval --model yolov8n --images val2017 --annotations instances_val2017.json
"""

from __future__ import annotations

import argparse
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from deployrt.cli.common import (
    ExitCode,
    add_batch_argument,
    add_runtime_arguments,
    option_from,
    positive_int,
)
from deployrt.cli.console import print_json, print_table, progress_bars
from deployrt.cli.models import add_model_arguments, keywords_from, spec_from

if TYPE_CHECKING:
    from deployrt.jobs.evaluate import Evaluation

JSON_VERSION = 1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--images", "--data_dir", type=Path, required=True, metavar="FOLDER", help="the images"
    )
    parser.add_argument(
        "--annotations",
        "--ann_file",
        required=True,
        metavar="FILE",
        help="the truth about them: for boxes, a COCO JSON file",
    )
    add_model_arguments(parser, "the lowest score to keep. Default: the export's own, or else 0.01")
    parser.add_argument(
        "--max-boxes", type=positive_int, metavar="N", help="the most boxes to keep in an image"
    )
    parser.add_argument("--json", action="store_true", help="print JSON instead of tables")
    add_batch_argument(add_runtime_arguments(parser))


def run(args: argparse.Namespace) -> int:
    from deployrt.jobs.evaluate import score_images
    from deployrt.vision.job_option import option_for_job
    from deployrt.vision.loader import model_class, start_model

    option = option_from(args)
    option.trt_option.requested_batch_size = args.batch_size
    # All that can be wrong with the inputs is found before a backend spends minutes starting.
    spec = spec_from(args, option)
    settings = spec.settings_for("score", max_boxes=args.max_boxes, **keywords_from(args))
    scorer = model_class(spec).scorer(spec, args.annotations)
    paths = scorer.images(args.images)
    option = option_for_job(spec, option, len(paths))
    with start_model(replace(spec, settings=settings), option) as model, progress_bars() as bars:
        evaluation = score_images(model, scorer, paths, settings, args.batch_size, bars)
        chosen = model.report.chosen
    used = {"model": args.model, "backend": chosen.backend, "precision": chosen.precision}
    (_print_json if args.json else _print_tables)(evaluation, used | scorer.describe(settings))
    return ExitCode.OK


def _print_json(evaluation: Evaluation, used: dict[str, object]) -> None:
    figures = {name: value for name, value in vars(evaluation).items() if name != "tables"}
    classes = [score._asdict() for score in evaluation.classes]
    print_json({"version": JSON_VERSION, **used, **figures, "classes": classes})


def _print_tables(evaluation: Evaluation, used: dict[str, object]) -> None:
    *details, totals = evaluation.tables
    for table in details:
        print_table(table)
        print()
    settings = ", ".join(f"{name} {value}" for name, value in used.items() if value is not None)
    print_table([*totals, ("with", settings)])
