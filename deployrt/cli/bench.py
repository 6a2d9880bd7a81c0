"""Time a model on every available backend: per frame, per stage, and its memory.

A frame runs from a uint8 image in host memory to a result in Python.
--device, --backend and --use_trt narrow down the backends.

example:
  deployrt bench yolov8n --image photo.jpg --json
"""

from __future__ import annotations

import argparse
import math
from typing import TYPE_CHECKING, Any

from deployrt.cli.common import MODEL_HELP, ExitCode, add_runtime_arguments, option_from
from deployrt.cli.console import print_json, print_table, printable, progress_bar
from deployrt.cli.family_flags import add_family_arguments, family_keywords
from deployrt.errors import BackendError, OptionError

if TYPE_CHECKING:
    import numpy as np

    from deployrt.chain import Candidate
    from deployrt.option import RuntimeOption

JSON_VERSION = 1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help=MODEL_HELP)
    parser.add_argument("--image", metavar="FILE", help="Default: a bundled photo")
    parser.add_argument(
        "--seconds",
        type=float,
        default=2.0,
        help="how long to time the frame, and each stage. Default: %(default)s",
    )
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")
    add_family_arguments(parser)
    add_runtime_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from deployrt.cli.backends import asked_candidates
    from deployrt.hub.sample import sample_photo
    from deployrt.media.images import to_bgr
    from deployrt.vision.loader import load_spec

    if not 0 < args.seconds < math.inf:
        raise OptionError(f"--seconds must be above 0, not {args.seconds}")
    option, image = option_from(args), to_bgr(args.image or sample_photo())
    # Download and check it once, here where messages show.
    load_spec(args.model, option, **family_keywords(args))
    candidates, rows = asked_candidates(args, option), []
    with progress_bar(len(candidates), "backend") as bar:
        for candidate in candidates:
            rows.append({"backend": candidate.name, **_measure(candidate, option, image, args)})
            bar.update()
    if args.json:
        size = {"height": image.shape[0], "width": image.shape[1]}
        print_json({"version": JSON_VERSION, "model": args.model, "image": size, "backends": rows})
    else:
        _print(rows)
    return ExitCode.OK if any("error" not in row for row in rows) else ExitCode.NO_BACKEND


def _measure(
    candidate: Candidate, option: RuntimeOption, image: np.ndarray, args: argparse.Namespace
) -> dict[str, Any]:
    import multiprocessing
    from concurrent.futures import BrokenExecutor, ProcessPoolExecutor

    from deployrt.bench.backend import measure
    from deployrt.jobs.text import reason_of

    try:
        candidate.probe()
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            return pool.submit(
                measure,
                args.model,
                candidate.pin(option),
                image,
                args.seconds,
                **family_keywords(args),
            ).result()
    except BackendError as error:
        return {"error": reason_of(error)}
    except BrokenExecutor:
        return {"error": "its process died"}


def _print(rows: list[dict[str, Any]]) -> None:
    def number(value: float | None, digits: int) -> str:
        return "-" if value is None else f"{value:.{digits}f}"

    measured = sorted((row for row in rows if "error" not in row), key=lambda r: r["median_ms"])
    stages = dict.fromkeys(["upload", *(name for row in measured for name in row["stages_ms"])])
    table = [
        [
            f"{row['backend']} {row['precision'].upper()}",
            *(number(row[name], 2) for name in ("median_ms", "p99_ms")),
            *(number(row["stages_ms"].get(stage), 2) for stage in stages),
            number(row["stream_fps"], 1),
            *(number(row[name], 0) for name in ("peak_host_mb", "device_mb")),
        ]
        for row in measured
    ]
    if table:
        print_table(
            [["backend", "median", "p99", *stages, "stream/s", "host MB", "GPU MB"], *table]
        )
        print("Times are in milliseconds.")
    for row in rows:
        if "error" in row:
            print(printable(f"{row['backend']} was not timed: {row['error']}"))
