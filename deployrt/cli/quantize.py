"""Quantise a model to INT8, and prove its accuracy.

Every second image calibrates, and the others check the result against FP32. While the loss is
above --max-drop, the most sensitive layers return to float. The file runs on OpenVINO, ONNX Runtime
and TensorRT, and deployrt loads it like any other model.

  deployrt quantize yolov8n.onnx --images photos --output yolov8n-int8.onnx
"""

from __future__ import annotations

import argparse
from dataclasses import asdict
from typing import TYPE_CHECKING

from deployrt.cli.common import MODEL_HELP, ExitCode, fraction, positive_int
from deployrt.cli.console import print_json, print_table, progress_bars
from deployrt.cli.family_flags import add_family_arguments, family_keywords
from deployrt.option import Device, RuntimeOption
from deployrt.option.table import BACKENDS

if TYPE_CHECKING:
    from deployrt.quantize import Quantization

JSON_VERSION = 1
_BACKENDS = {
    name: row.backend
    for row in BACKENDS
    if row.int8 and row.device == Device.CPU
    for name in (row.name, *row.aliases)
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help=MODEL_HELP)
    parser.add_argument(
        "--images",
        required=True,
        metavar="FOLDER",
        help="50 or more images like those that it will run on",
    )
    parser.add_argument("-o", "--output", required=True, metavar="FILE.onnx", help="what to write")
    parser.add_argument(
        "--annotations",
        metavar="FILE",
        help="the truth about the images, as eval takes it. Default: FP32's own results",
    )
    parser.add_argument(
        "--max-drop",
        type=fraction,
        metavar="LOSS",
        help="the largest loss to accept. Default: 0.015 with --annotations. Without, every "
        "change counts as a fault, so 0.1 for boxes, 0.05 for classes and 0.02 for label maps",
    )
    parser.add_argument(
        "--backend", type=str.lower, choices=_BACKENDS, help="the one that checks and times it"
    )
    parser.add_argument("--threads", type=positive_int, metavar="N", help="CPU threads to use")
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")
    add_family_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from deployrt.quantize import quantize_model

    option = RuntimeOption(cpu_thread_num=args.threads or -1)
    option.backend = _BACKENDS.get(args.backend, option.backend)
    with progress_bars() as bars:
        done = quantize_model(
            args.model,
            args.images,
            args.output,
            annotations=args.annotations,
            max_drop=args.max_drop,
            option=option,
            progress=bars,
            **family_keywords(args),
        )
    if args.json:
        files = {"model_file": str(done.model_file), "sidecar_file": str(done.sidecar_file)}
        derived = {"loss": done.loss, "speedup": done.speedup, "pays": done.pays}
        print_json({"version": JSON_VERSION, **asdict(done), **files, **derived})
    else:
        print_table(_rows(done))
    return ExitCode.OK


def _rows(done: Quantization) -> list[tuple[str, str]]:
    error = "(too few images to say how sure)"
    if done.uncertainty is not None:
        error = f"+- {done.uncertainty:.3f}"
    speed = f"{done.int8_ms:.1f} ms against {done.fp32_ms:.1f} in FP32, on {done.backend}"
    advice = "INT8 doesn't pay here: keep FP32. It may on a CPU with VNNI or AMX"
    return [
        ("wrote", f"{done.model_file} and {done.sidecar_file}"),
        ("images", f"{done.calibration_images} calibrated, {done.held_out_images} others checked"),
        ("accuracy", f"{done.int8_score:.3f}, and {done.fp32_score:.3f} in FP32: {done.metric}"),
        ("loss", f"{done.loss:.3f} {error}, within the limit of {done.max_drop:g}"),
        ("layers", f"{done.quantized_layers} in INT8, {len(done.float_layers)} kept in float"),
        *(("", name) for name in done.float_layers),
        ("speed", f"{done.speedup:.2f}x: {speed}"),
        *[("", advice)] * (not done.pays),
    ]
