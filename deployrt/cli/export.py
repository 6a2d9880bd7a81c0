"""Write a model as ONNX for trtexec, DeepStream or ONNX Runtime.

The graph is fitted to the target's opset, operators and plugin limits. A JSON file beside it holds
the preprocessing, labels and NMS settings, and deployrt loads the pair like any other model.

  deployrt export MODEL --target tensorrt-8.2 --device jetson-nano --nms trt-plugin -o nano.onnx

With --bundle it writes a folder that runs as it is on a Jetson with JetPack 4.6 or 5.

  deployrt export MODEL --target tensorrt-8.2 --device jetson-nano --bundle DIR
"""

from __future__ import annotations

import argparse
import sys
from typing import Any

from deployrt.cli.common import MODEL_HELP, ExitCode, fraction, positive_int
from deployrt.cli.console import print_table, printable
from deployrt.cli.family_flags import add_family_arguments, family_keywords
from deployrt.errors import OptionError
from deployrt.export.targets import DEVICES, NMS_MODES, PLUGINS, TARGETS
from deployrt.export.trtexec import command_line
from deployrt.option.table import PRECISIONS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help=MODEL_HELP)
    where = parser.add_mutually_exclusive_group(required=True)
    where.add_argument("-o", "--output", metavar="FILE.onnx", help="what to write")
    where.add_argument(
        "--bundle", metavar="DIR", help="write the network, its settings and a runner for a Jetson"
    )
    parser.add_argument(
        "--target",
        choices=TARGETS,
        help="the runtime that will load it (default: onnxruntime, or tensorrt-8.2 for a bundle)",
    )
    parser.add_argument("--device", choices=DEVICES, help="apply this board's smaller limits")
    parser.add_argument(
        "--batch-size",
        type=lambda text: -1 if text in ("dynamic", "-1") else positive_int(text),
        metavar="N|dynamic",
        help="default: the model's own if that is fixed, or else 1",
    )
    parser.add_argument("--fp16", action="store_true", help="compute in FP16 where that is safe")
    parser.add_argument(
        "--precision",
        type=str.lower,
        choices=PRECISIONS,
        help="fp16 is --fp16, and int8 is for a quantised model. Default: that of the model's file",
    )

    group = parser.add_argument_group("NMS")
    group.add_argument(
        "--nms",
        choices=NMS_MODES,
        default="none",
        help="leave it to the caller (default), or add it as ONNX operators or a TensorRT plugin",
    )
    group.add_argument(
        "--plugin", choices=PLUGINS, help="default: batched up to 8.5, then efficient"
    )
    group.add_argument(
        "--hard-nms", action="store_true", help="replace matrix NMS, which changes the results"
    )
    group.add_argument("--conf", type=fraction, metavar="SCORE", help="the score threshold")
    group.add_argument("--iou", type=fraction, help="the IoU threshold")
    group.add_argument("--nms-top-k", type=positive_int, metavar="N", help="candidates per class")
    group.add_argument("--keep-top-k", type=positive_int, metavar="N", help="detections per image")
    add_family_arguments(parser)


def run(args: argparse.Namespace) -> int:
    shared = {
        "device": args.device,
        "fp16": args.fp16,
        "precision": args.precision,
        "hard_nms": args.hard_nms,
        "conf_threshold": args.conf,
        "nms_iou_threshold": args.iou,
        "nms_top_k": args.nms_top_k,
        "keep_top_k": args.keep_top_k,
        **family_keywords(args),
    }
    (_write_model if args.bundle is None else _write_bundle)(args, shared)
    return ExitCode.OK


def _write_model(args: argparse.Namespace, shared: dict[str, Any]) -> None:
    from deployrt.export import export_model

    target = args.target or "onnxruntime"
    done = export_model(
        args.model,
        args.output,
        target,
        args.nms,
        plugin=args.plugin,
        batch_size=args.batch_size,
        **shared,
    )
    print(printable(f"Wrote {done.model_file} ({target}, {done.precision})"))
    print(printable(f"Wrote {done.sidecar_file}"))
    sides = (("input", done.inputs), ("output", done.outputs))
    rows = [(side, t.name, t.dtype, list(t.shape)) for side, tensors in sides for t in tensors]
    print_table(rows, indent="  ")
    if done.trtexec:
        print(printable(f"Build it with: {command_line(done.trtexec, sys.platform)}"))


def _write_bundle(args: argparse.Namespace, shared: dict[str, Any]) -> None:
    from deployrt.export import export_bundle

    if args.nms != "none" or args.plugin or args.batch_size not in (None, 1):
        raise OptionError(
            "A bundle takes one image at a time and runs NMS itself. Leave out --nms, --plugin "
            "and --batch-size."
        )
    target = args.target or "tensorrt-8.2"
    done = export_bundle(args.model, args.bundle, target, **shared)
    print(
        printable(f"Wrote {done.folder} ({target}). Copy that folder to the board, and in it run:")
    )
    print("  python3 infer.py --image PHOTO --device gpu --use_trt True")
