"""Time a model on every available backend: per frame, per stage, and its memory.

A frame runs from a uint8 image in host memory to a result in Python.
--device, --backend and --use_trt narrow down the backends.
With --source it times whole jobs instead, from files to JSON lines, beside their floor: the
slower of the network alone and decoding alone.

examples:
  deployrt bench yolov8n --image photo.jpg --json
  deployrt bench yolov8n --source photos --source clip.mp4 --use_trt --fp16
"""

from __future__ import annotations

import argparse
import math
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from deployrt.cli.common import (
    MODEL_HELP,
    ExitCode,
    add_runtime_arguments,
    option_from,
    positive_int,
)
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
    parser.add_argument(
        "--source",
        action="append",
        metavar="PATH",
        help="time this folder or video as one job. May be given several times",
    )
    parser.add_argument(
        "--batch-size",
        type=positive_int,
        metavar="N",
        help="the largest batch of a TensorRT engine. Default: 1, or for --source as in predict",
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
    option.trt_option.requested_batch_size = args.batch_size
    if args.source:
        from deployrt.bench.jobs import files_of

        for source in args.source:
            files_of(source)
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
        (_print_jobs if args.source else _print)([row for row in rows if "error" not in row])
        for row in rows:
            if "error" in row:
                print(printable(f"{row['backend']} was not timed: {row['error']}"))
    return ExitCode.OK if any("error" not in row for row in rows) else ExitCode.NO_BACKEND


def _measure(
    candidate: Candidate, option: RuntimeOption, image: np.ndarray, args: argparse.Namespace
) -> dict[str, Any]:
    import multiprocessing
    from concurrent.futures import BrokenExecutor, ProcessPoolExecutor

    from deployrt.bench.backend import measure
    from deployrt.bench.jobs import measure_jobs
    from deployrt.jobs.text import reason_of

    task: Callable[..., dict[str, Any]] = measure
    if args.source:
        task = partial(measure_jobs, sources=args.source)
    try:
        candidate.probe()
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            return pool.submit(
                task,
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


def _number(value: float | None, digits: int) -> str:
    return "-" if value is None else f"{value:.{digits}f}"


def _print_jobs(rows: list[dict[str, Any]]) -> None:
    table = [
        [
            f"{row['backend']} {row['precision'].upper()}",
            printable(job["source"]),
            *map(str, (job["pictures"], job["failed"], row["batch"])),
            _number(job["per_second"], 1),
            _number(row["network_per_second"], 1),
            _number(job["decoder_per_second"], 1),
            _number(job["of_floor"], 2),
        ]
        for row in rows
        for job in row["jobs"]
    ]
    if table:
        counts, rates = ["pictures", "failed", "batch"], ["job/s", "network/s", "decoder/s"]
        print_table([["backend", "source", *counts, *rates, "of floor"], *table])


def _print(rows: list[dict[str, Any]]) -> None:
    measured = sorted(rows, key=lambda row: row["median_ms"])
    stages = dict.fromkeys(["upload", *(name for row in measured for name in row["stages_ms"])])
    table = [
        [
            f"{row['backend']} {row['precision'].upper()}",
            *(_number(row[name], 2) for name in ("median_ms", "p99_ms")),
            *(_number(row["stages_ms"].get(stage), 2) for stage in stages),
            _number(row["stream_fps"], 1),
            *(_number(row[name], 0) for name in ("peak_host_mb", "device_mb")),
        ]
        for row in measured
    ]
    if table:
        print_table(
            [["backend", "median", "p99", *stages, "stream/s", "host MB", "GPU MB"], *table]
        )
        print("Times are in milliseconds.")
        for row in measured:
            if "layers" in row["detail"]:
                print(f"{row['backend']}: {row['detail']}")
