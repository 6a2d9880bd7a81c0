"""``predict``'s flags for thresholds by class, labels, crops and tags."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from deployrt.cli.common import fraction

if TYPE_CHECKING:
    from deployrt.jobs.sinks.training_files import TrainingFiles


def add_class_conf_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--class-conf",
        type=_class_scores,
        action="extend",
        default=[],
        metavar="CLASS=SCORE",
        help="give classes their own lowest scores, in place of --conf: person=0.3,car=0.6",
    )


def _class_scores(text: str) -> list[tuple[str, float]]:
    pairs = [part.rpartition("=") for part in text.split(",")]
    if not all(name.strip() for name, _, _ in pairs):
        raise argparse.ArgumentTypeError(f"expected pairs like person=0.3,car=0.6, not {text!r}")
    return [(name.strip(), fraction(score)) for name, _, score in pairs]


def add_result_arguments(group: argparse._ArgumentGroup) -> None:
    group.add_argument(
        "--hide-tags", action="store_true", help="draw no names, scores or other text"
    )
    group.add_argument(
        "--save-txt", action="store_true", help="write YOLO labels to labels/ in the output folder"
    )
    group.add_argument(
        "--save-crops",
        action="store_true",
        help="write what is in each box to crops/CLASS/ in the output folder",
    )


def training_files_from(args: argparse.Namespace, folder: Path) -> TrainingFiles | None:
    from deployrt.jobs.sinks.training_files import TrainingFiles

    return TrainingFiles.of(folder, args.save_txt, args.save_crops)
