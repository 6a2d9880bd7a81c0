"""Find objects in images and videos, count them, and draw them.

examples:
  deployrt predict
  deployrt predict photos/ street.mp4 --model picodet_s --classes person,car
  deployrt predict "photos/*.png" --model yolov8n.onnx --json - --no-save
"""

from __future__ import annotations

import argparse
from pathlib import Path

from deployrt.cli.common import add_runtime_arguments, positive_int
from deployrt.cli.models import add_model_arguments

DEFAULT_CONF = 0.5
DEFAULT_OUTPUT = "predictions"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "sources",
        nargs="*",
        metavar="SOURCE",
        help="an image, video, folder or glob pattern. Default: a bundled photo",
    )
    add_model_arguments(parser, DEFAULT_CONF, f"the lowest score to keep. Default: {DEFAULT_CONF}")
    parser.add_argument(
        "--classes",
        nargs="+",
        action="extend",
        metavar="NAME",
        help="keep only these classes, by name or id: person,car",
    )

    output = parser.add_argument_group("what is written")
    copies = output.add_mutually_exclusive_group()
    copies.add_argument(
        "--output",
        "-o",
        type=Path,
        default=Path(DEFAULT_OUTPUT),
        metavar="FOLDER",
        help=f"where the annotated copies go. Default: {DEFAULT_OUTPUT}",
    )
    copies.add_argument("--no-save", action="store_true", help="write no annotated copies")
    output.add_argument(
        "--json", metavar="FILE", help="write a JSON line for each image or frame; - is stdout"
    )
    output.add_argument("--coco", metavar="FILE", help="write COCO results; - is stdout")
    output.add_argument(
        "--annotations", metavar="FILE", help="take the ids for --coco from these COCO annotations"
    )

    add_runtime_arguments(parser)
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
    from deployrt.cli.prediction import predict_all

    return predict_all(args)
