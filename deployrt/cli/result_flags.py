"""``predict``'s flags for labels, crops and tags."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from deployrt.jobs.sinks.training_files import TrainingFiles


def add_result_arguments(group: argparse._ArgumentGroup) -> None:
    group.add_argument(
        "--hide-tags", action="store_true", help="draw boxes without their names and scores"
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
