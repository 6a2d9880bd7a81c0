"""Measure a model's COCO mAP, overall and for each class.

example:
  deployrt eval --model picodet_s --images val2017 --annotations instances_val2017.json
"""

from __future__ import annotations

import argparse
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from deployrt.cli.common import ExitCode, add_runtime_arguments, option_from, positive_int
from deployrt.cli.console import print_json, print_table, progress_bar
from deployrt.cli.models import add_model_arguments, spec_from
from deployrt.extras import require

if TYPE_CHECKING:
    from deployrt.ops.nms.settings import NmsSettings
    from deployrt.vision.evaluation import Evaluation
    from deployrt.vision.pipeline.spec import ModelSpec

JSON_VERSION = 1
# These families' files hold no thresholds. Their defaults suit pictures, and would cut mAP short.
_FAMILIES_WITHOUT_THRESHOLDS = ("YOLOv5", "YOLOv8", "DETR")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--images", "--data_dir", type=Path, required=True, metavar="FOLDER", help="the images"
    )
    parser.add_argument(
        "--annotations", "--ann_file", required=True, metavar="FILE", help="their COCO JSON file"
    )
    add_model_arguments(
        parser, None, "the lowest score to keep. Default: the export's own, or else 0.01"
    )
    parser.add_argument(
        "--max-boxes", type=positive_int, metavar="N", help="the most boxes to keep in an image"
    )
    parser.add_argument("--json", action="store_true", help="print JSON instead of tables")
    add_runtime_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from deployrt.configs.annotations import read_annotations
    from deployrt.vision.evaluation import evaluate, find_images, match_classes
    from deployrt.vision.loader import start_detector

    option = option_from(args)
    # All that can be wrong with the inputs is found before a backend spends minutes starting.
    require("pycocotools", "eval")
    annotations = read_annotations(args.annotations)
    find_images(annotations, args.images)
    spec = spec_from(args, option)
    match_classes(annotations, spec.labels)
    nms = _scoring_settings(spec, args.max_boxes)
    with (
        start_detector(replace(spec, settings=nms), option) as model,
        progress_bar(len(annotations.images), "image") as bar,
    ):
        evaluation = evaluate(
            model,
            args.images,
            annotations,
            conf_threshold=args.conf,
            nms_iou_threshold=args.iou,
            on_image=bar.update,
        )
        chosen = model.report.chosen
    iou = round(nms.iou_threshold if args.iou is None else args.iou, 6)
    settings = {
        "model": args.model,
        "backend": chosen.backend,
        "precision": chosen.precision,
        "conf": round(nms.score_threshold if args.conf is None else args.conf, 6),
        "iou": iou if nms.method == "hard" else None,
        "max_boxes": nms.keep_top_k,
    }
    if args.json:
        classes = [score._asdict() for score in evaluation.classes]
        print_json({"version": JSON_VERSION, **settings, **vars(evaluation), "classes": classes})
    else:
        _print_tables(evaluation, settings)
    return ExitCode.OK


def _scoring_settings(spec: ModelSpec, max_boxes: int | None) -> NmsSettings:
    nms = spec.settings
    if spec.family in _FAMILIES_WITHOUT_THRESHOLDS and spec.store.info.nms is None:
        nms = replace(nms, score_threshold=0.01, iou_threshold=0.65, keep_top_k=100)
    return replace(nms, keep_top_k=max_boxes or nms.keep_top_k)


def _print_tables(evaluation: Evaluation, settings: dict[str, object]) -> None:
    def shown(metric: str) -> str:
        value = evaluation.metrics[metric]
        return "-" if value is None else f"{value:.3f}"

    rows = [(s.name, s.boxes, f"{s.ap:.3f}", f"{s.ap50:.3f}") for s in evaluation.classes]
    print_table([("class", "boxes", "AP", "AP50"), *rows])
    print()
    used = ", ".join(f"{name} {value}" for name, value in settings.items() if value is not None)
    print_table(
        [
            ("mAP", shown("map")),
            ("mAP50", shown("map50")),
            ("mAP75", shown("map75")),
            (
                "by size",
                ", ".join(f"{s} {shown(f'map_{s}')}" for s in ("small", "medium", "large")),
            ),
            ("recall", shown("mar100")),
            ("scored", f"{len(rows)} classes in {evaluation.images} images"),
            *[("not scored", ", ".join(evaluation.unscored))] * bool(evaluation.unscored),
            ("with", used),
        ]
    )
