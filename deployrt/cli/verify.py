"""Check that every backend and precision finds what a CPU FP32 reference finds.

--device, --backend, --use_trt, --fp16 and --precision narrow down what is checked.

example:
  deployrt verify yolov8n photos/
"""

from __future__ import annotations

import argparse
from dataclasses import asdict
from typing import TYPE_CHECKING

from deployrt.cli.common import (
    MODEL_HELP,
    ExitCode,
    add_runtime_arguments,
    option_from,
    positive_int,
)
from deployrt.cli.console import print_json, print_table, progress_bars
from deployrt.cli.family_flags import add_family_arguments, family_keywords
from deployrt.cli.models import add_keyword_arguments, keywords_from
from deployrt.enums import Device
from deployrt.errors import NoBackendError
from deployrt.jobs.text import printable

if TYPE_CHECKING:
    from deployrt.jobs.verify import Verification
    from deployrt.results.agreement import Agreement

JSON_VERSION = 1

_Column = tuple[str, str, str]  # Its title, its field of Agreement, and the format of that.
_FAULTS = (
    ("missing", "missing", "d"),
    ("extra", "extra", "d"),
    ("off", "beyond_tolerance", "d"),
    ("close calls", "close_calls", "d"),
    ("score diff", "score_difference", ".5f"),
)
_BOX_DIFFERENCE = ("box diff (px)", "box_difference", ".3f")
_USUAL_COLUMNS = (("found", "detections", "d"), *_FAULTS, _BOX_DIFFERENCE)
_COLUMNS: dict[str, tuple[_Column, ...]] = {
    "classify": (("classes", "detections", "d"), *_FAULTS),
    "keypoints": (("found", "detections", "d"), *_FAULTS),
    "ocr": (("lines", "detections", "d"), *_FAULTS, _BOX_DIFFERENCE),
    "semantic": (
        ("classes", "detections", "d"),
        ("maps off", "beyond_tolerance", "d"),
        ("pixels that differ", "score_difference", ".3%"),
    ),
}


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
    add_keyword_arguments(parser, "the lowest score to compare. Default for boxes: 0.25")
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
        "--score-tolerance",
        type=_above_zero,
        metavar="SCORE",
        help="instead of the default. For label maps, the share of pixels that may differ",
    )
    parser.add_argument(
        "--box-tolerance",
        type=_above_zero,
        metavar="PIXELS",
        help="instead of the default. It also scales that of masks, keypoints and corners",
    )
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")
    add_family_arguments(parser)
    add_runtime_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from deployrt.cli.backends import asked_candidates
    from deployrt.jobs.verify import verify_backends
    from deployrt.vision.loader import load_spec

    if args.fp16 and args.device is None:
        args.device = (Device.GPU, 0)
    option = option_from(args)
    spec, keywords = load_spec(args.model, option, **family_keywords(args)), keywords_from(args)
    spec.refuse_unknown(keywords)
    precision = args.precision or ("fp16" if args.fp16 else None)
    with progress_bars() as bars:
        found = verify_backends(
            spec,
            [*args.sources, *args.images],
            option,
            backends=[candidate.name for candidate in asked_candidates(args, option)],
            precisions=[precision] if precision else None,
            max_images=args.max_images,
            batch_size=args.batch,
            score_tolerance=args.score_tolerance,
            box_tolerance=args.box_tolerance,
            progress=bars,
            **keywords,
        )
    if args.json:
        print_json({"version": JSON_VERSION, "model": args.model, **asdict(found)})
    else:
        _print(found)
    verdicts = {check.verdict for check in found.checks}
    if verdicts & {"disagrees", "fails"}:
        return ExitCode.BACKENDS_DISAGREE
    if not found.agrees:
        raise NoBackendError(
            f"Nothing was compared with {found.reference}",
            "Run deployrt doctor to see how to add a backend.",
        )
    if args.strict and "unavailable" in verdicts:
        raise NoBackendError("Some backends could not be checked, and --strict asks for all")
    return ExitCode.BAD_INPUT if found.unread else ExitCode.OK


def _print(verification: Verification) -> None:
    reference, images, checks = verification.reference, verification.images, verification.checks
    columns = _COLUMNS.get(verification.task, _USUAL_COLUMNS)

    def figures(found: Agreement | None) -> list[str]:
        return [format(getattr(found, name), form) if found else "" for _, name, form in columns]

    print(
        f"Reference: {reference} in FP32 on the CPU. "
        f"Comparing {verification.finds} in {images} image{'s' * (images != 1)}\n"
    )
    rows = [(c.backend, c.precision, c.verdict, *figures(c.agreement)) for c in checks]
    print_table([("backend", "precision", "verdict", *(one[0] for one in columns)), *rows])
    notes = [f"{check.backend}: {check.reason}" for check in checks if check.reason]
    notes += [
        f"{check.backend} {check.precision} differs on {', '.join(check.differing_images)}"
        for check in checks
        if check.differing_images
    ]
    if notes:
        print("", *map(printable, dict.fromkeys(notes)), sep="\n")


def _above_zero(text: str) -> float:
    try:
        if 0 < float(text) < float("inf"):
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"expected a number above 0, not {text!r}")
