"""The arguments that the infer_*.py examples share."""

import argparse
import logging
import os
from typing import Any

import deployrt
from deployrt.hub import sample_photo

BACKENDS = ("default", "openvino", "ort", "paddle", "trt")


def parse_arguments(description: str, **more: dict[str, Any]) -> argparse.Namespace:
    """``more`` holds an example's own flags, each with its keywords for ``add_argument``."""
    logging.basicConfig(level=logging.WARNING, format="%(levelname)s: %(message)s")
    deployrt.set_logger(enable_info=True)  # Tells which backend runs, and how an engine build goes.
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--model_dir", "--model", help="default: download the official export")
    parser.add_argument("--image", default=sample_photo(), help="default: a bundled photo")
    parser.add_argument("--device", type=str.lower, choices=["cpu", "gpu", "auto"], default="cpu")
    parser.add_argument(
        "--use_trt", type=str.lower, choices=["true", "false", "1", "0"], nargs="?", const="true"
    )
    parser.add_argument("--device_id", type=int, default=0, help="which GPU")
    parser.add_argument("--backend", type=str.lower, choices=BACKENDS, default="default")
    for name, keywords in more.items():
        parser.add_argument(f"--{name}", **keywords)
    args = parser.parse_args()
    if not os.path.isfile(args.image):
        parser.error(f"there is no image at {args.image}")
    return args


def build_option(args: argparse.Namespace) -> deployrt.RuntimeOption:
    option = deployrt.RuntimeOption()
    if args.device == "gpu":
        option.use_gpu(args.device_id)
    elif args.device == "auto":
        option.use_auto_device(args.device_id)
    if args.use_trt in ("true", "1"):
        option.use_trt_backend()
    elif args.backend != "default":
        getattr(option, f"use_{args.backend}_backend")()
    return option
