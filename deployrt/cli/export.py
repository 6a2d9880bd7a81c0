"""Write a model as ONNX for trtexec, DeepStream or ONNX Runtime.

The graph is fitted to the target's opset, operators and plugin limits. A JSON file beside it holds
the preprocessing, labels and NMS settings, and deployrt loads the pair like any other model.

  deployrt export MODEL --target tensorrt-8.2 --device jetson-nano --nms trt-plugin -o nano.onnx
"""

from __future__ import annotations

import argparse
import shlex

from deployrt.cli.common import MODEL_HELP, ExitCode, fraction, positive_int
from deployrt.cli.console import print_table, printable
from deployrt.export.targets import DEVICES, NMS_MODES, PLUGINS, TARGETS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help=MODEL_HELP)
    parser.add_argument("-o", "--output", required=True, metavar="FILE.onnx", help="what to write")
    parser.add_argument(
        "--target",
        choices=TARGETS,
        default="onnxruntime",
        help="the runtime that will load it (default: onnxruntime)",
    )
    parser.add_argument("--device", choices=DEVICES, help="apply this board's smaller limits")
    parser.add_argument(
        "--batch-size",
        type=lambda text: -1 if text in ("dynamic", "-1") else positive_int(text),
        metavar="N|dynamic",
        help="default: the model's own if that is fixed, or else 1",
    )
    parser.add_argument("--fp16", action="store_true", help="compute in FP16 where that is safe")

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


def run(args: argparse.Namespace) -> int:
    from deployrt.export import export_model

    done = export_model(
        args.model,
        args.output,
        args.target,
        args.nms,
        device=args.device,
        plugin=args.plugin,
        batch_size=args.batch_size,
        fp16=args.fp16,
        hard_nms=args.hard_nms,
        conf_threshold=args.conf,
        nms_iou_threshold=args.iou,
        nms_top_k=args.nms_top_k,
        keep_top_k=args.keep_top_k,
    )
    print(printable(f"Wrote {done.model_file} ({args.target}, {done.precision})"))
    print(printable(f"Wrote {done.sidecar_file}"))
    sides = (("input", done.inputs), ("output", done.outputs))
    rows = [(side, t.name, t.dtype, list(t.shape)) for side, tensors in sides for t in tensors]
    print_table(rows, indent="  ")
    if done.trtexec:
        print(printable(f"Build it with: {shlex.join(done.trtexec)}"))
    return ExitCode.OK
