"""Check that every backend and precision finds what a CPU FP32 reference finds.

--device, --backend, --use_trt and --fp16 narrow down what is checked.

example:
  deployrt verify picodet_s photos/
"""

from __future__ import annotations

import argparse

from deployrt.cli.common import MODEL_HELP, add_runtime_arguments, fraction, positive_int


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help=MODEL_HELP)
    parser.add_argument(
        "sources",
        nargs="*",
        metavar="SOURCE",
        help="an image, folder or glob pattern. Default: a bundled photo",
    )
    parser.add_argument(
        "--images", nargs="+", action="extend", default=[], metavar="SOURCE", help="the same"
    )
    parser.add_argument(
        "--conf",
        "--conf_threshold",
        type=fraction,
        default=0.25,
        metavar="SCORE",
        help="the lowest score to compare. Default: %(default)s",
    )
    parser.add_argument(
        "--max-images",
        type=positive_int,
        default=16,
        metavar="N",
        help="use no more images than this. Default: %(default)s",
    )
    parser.add_argument(
        "--batch",
        type=positive_int,
        default=1,
        metavar="N",
        help="run the checked backends on batches of this size, to find batching faults",
    )
    parser.add_argument(
        "--score-tolerance", type=_above_zero, metavar="SCORE", help="instead of the default"
    )
    parser.add_argument(
        "--box-tolerance", type=_above_zero, metavar="PIXELS", help="instead of the default"
    )
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")
    add_runtime_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from deployrt.cli.verification import verify

    return verify(args)


def _above_zero(text: str) -> float:
    try:
        if 0 < float(text) < float("inf"):
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"expected a number above 0, not {text!r}")
