"""The command line of infer.py."""

import argparse
import logging
import signal
import sys
from pathlib import Path
from typing import Any

import cv2

from .detector import DEFAULT_WORKSPACE, Detector
from .errors import BundleError, log
from .files import write_whole
from .images import to_bgr
from .result import vis_detection

_DRAWN_FROM = 0.5


def main() -> int:
    args = _parser().parse_args()
    logging.basicConfig(format="%(levelname)s: %(message)s")
    log.setLevel(logging.DEBUG if args.verbose else logging.INFO)
    # Python would hear Ctrl-C only once a build has ended. Every write is safe to interrupt.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    if hasattr(signal, "SIGPIPE"):  # So that "| head" ends it without a traceback.
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    try:
        _run(args)
    except BundleError as error:
        print(f"ERROR: {error}", file=sys.stderr)
        return 1
    return 0


def _run(args: argparse.Namespace) -> None:
    image, output = to_bgr(args.image), Path(args.output)  # Fail before a long build, not after.
    if output.suffix.lower() not in (".jpg", ".jpeg", ".png") or not output.parent.is_dir():
        raise BundleError(f"--output must be a .jpg or .png in a folder that exists, not {output}")
    if output.exists() and output.samefile(args.image):
        raise BundleError(f"{output} is the input itself. Name another file with --output.")
    if args.use_trt and args.device == "cpu":
        log.warning("--use_trt has no effect with --device cpu")
    with Detector(
        device=args.device,
        use_trt=args.use_trt is not False,
        fp16=args.fp16,
        cache_dir=args.cache_dir,
        workspace=args.workspace,
        use_cudnn=bool(args.use_cudnn),
        timing_cache=args.timing_cache,
    ) as model:
        result = model.predict(image, args.conf, args.iou)
    print(result)

    drawn = vis_detection(image, result, score_threshold=_DRAWN_FROM if args.conf is None else 0)
    is_encoded, data = cv2.imencode(output.suffix, drawn)
    if not is_encoded:
        raise BundleError(f"OpenCV could not encode {output}")
    write_whole(output, data.tobytes())
    print(f"Saved {output}")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description="Find objects in a photo, print and draw them.")

    def option(name: str, meaning: str, **details: Any) -> None:
        spellings = dict.fromkeys([f"--{name}", f"--{name.replace('_', '-')}"])
        parser.add_argument(*spellings, help=meaning, **details)

    def switch(name: str, meaning: str) -> None:
        option(name, meaning, type=_true_or_false, nargs="?", const=True, metavar="True|False")

    option("image", "the photo", required=True)
    option("output", "the drawing (default: %(default)s)", default="visualized_result.jpg")
    option("device", "default: gpu", type=str.lower, choices=["gpu", "cpu"], default="gpu")
    switch("use_trt", "on the GPU, use TensorRT (the default) or else ONNX Runtime")
    switch("fp16", "compute in FP16 where that is safe (default: as exported)")
    option("conf", "the score threshold (default: the model's)", type=_fraction)
    option("iou", "the IoU threshold (default: the model's)", type=_fraction)
    option("cache_dir", "where engines are kept (default: cache, in the bundle)")
    option(
        "workspace", "MiB for a layer (default: %(default)s)", type=int, default=DEFAULT_WORKSPACE
    )
    switch("use_cudnn", "also try cuDNN's and cuBLAS's kernels, which take more memory")
    option("timing_cache", "a TensorRT timing cache to start a build from", metavar="FILE")
    switch("verbose", "show TensorRT's warnings")
    return parser


def _true_or_false(text: str) -> bool:
    if text.lower() not in ("true", "1", "false", "0"):
        raise argparse.ArgumentTypeError(f"must be True or False, not {text!r}")
    return text.lower() in ("true", "1")


def _fraction(text: str) -> float:
    try:
        if 0 <= float(text) <= 1:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"must be a number from 0 to 1, not {text!r}")
