"""The arguments and exit codes that all commands share."""

from __future__ import annotations

import argparse
import re
from collections.abc import Sequence
from enum import IntEnum

from deployrt import errors
from deployrt.log import warn_once
from deployrt.option import Backend, Device, RuntimeOption
from deployrt.option.devices import parse_device
from deployrt.option.table import BACKENDS, PRECISIONS, BackendRow


class ExitCode(IntEnum):
    OK = 0
    FAILED = 1
    USAGE = 2
    BAD_INPUT = 3
    BAD_MODEL = 4
    NO_BACKEND = 5
    DOWNLOAD_FAILED = 6
    BACKENDS_DISAGREE = 7
    TOO_INACCURATE = 8
    INTERRUPTED = 130
    CLOSED_PIPE = 141


_EXIT_CODES = {
    errors.OptionError: ExitCode.USAGE,
    errors.InputError: ExitCode.BAD_INPUT,
    errors.ModelError: ExitCode.BAD_MODEL,
    errors.BackendError: ExitCode.NO_BACKEND,
    errors.DownloadError: ExitCode.DOWNLOAD_FAILED,
    errors.AccuracyError: ExitCode.TOO_INACCURATE,
}


def _implied_device(row: BackendRow) -> Device | None:
    """None for a name such as ``paddle``, which ``--device gpu`` turns into its GPU twin."""
    has_twin = any(other.backend == row.backend and other is not row for other in BACKENDS)
    return None if has_twin and row.device == Device.CPU else row.device


_BACKENDS: dict[str, tuple[Backend, Device | None]] = {
    "auto": (Backend.UNKOWN, None),
    "fastest": (Backend.UNKOWN, Device.CPU),
    **{
        name: (row.backend, _implied_device(row))
        for row in BACKENDS
        for name in (row.name, *row.aliases)
    },
}
_TRUTHS = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(
    ("false", "no", "off", "0"), False
)
_TRT_FLAGS = ("--use_trt", "--use-trt")

MODEL_HELP = "a model folder, file or archive, or a name (deployrt cache list shows the names)"


def exit_code_for(error: Exception) -> ExitCode:
    matches = (code for kind, code in _EXIT_CODES.items() if isinstance(error, kind))
    return next(matches, ExitCode.FAILED)


def add_runtime_arguments(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    """Add the arguments that ``option_from`` reads, as a group."""
    group = parser.add_argument_group("where the model runs")
    group.add_argument(
        "--device",
        type=_device,
        help="cpu (default), gpu, gpu:N, or auto: the GPU if one works, and otherwise the CPU",
    )
    group.add_argument(
        *_TRT_FLAGS,
        type=_truth,
        nargs="?",
        const=True,
        default=False,
        metavar="True|False",
        help="start with TensorRT; implies --device gpu",
    )
    group.add_argument(
        "--backend",
        type=str.lower,
        choices=_BACKENDS,
        default="auto",
        metavar="NAME",
        help=f"the backend to try first: {', '.join(_BACKENDS)}. "
        "fastest times the CPU backends once for this model and remembers the winner",
    )
    group.add_argument(
        "--no-wait",
        action="store_true",
        help="answer on the next backend while TensorRT builds its engine; implies --use_trt",
    )
    group.add_argument(
        "--precision",
        type=str.lower,
        choices=PRECISIONS,
        help="fp16 is for the GPU, bf16 for CPUs that have it, and int8 for a quantised model. "
        "Default: that of the model's file",
    )
    group.add_argument(
        "--fp16",
        action="store_true",
        help="use half precision on the GPU; of a quantised model, for its float layers",
    )
    group.add_argument(
        "--strict", action="store_true", help="fail instead of falling back to another backend"
    )
    group.add_argument("--threads", type=positive_int, metavar="N", help="CPU threads to use")
    group.add_argument(
        "--no-compare",
        action="store_true",
        help="use a backend without comparing its values with another's",
    )
    group.add_argument(
        "--trt-shape",
        type=_shape_range,
        action="append",
        default=[],
        metavar="INPUT=MIN,OPT,MAX",
        help="the shapes that TensorRT builds for, each like 1x3x640x640",
    )
    return group


def add_job_arguments(group: argparse._ArgumentGroup) -> None:
    group.add_argument(
        "--batch-size",
        type=positive_int,
        metavar="N",
        help="the most images to run at once; TensorRT builds its engine for that many. "
        "Default: 16 for a long job, unless only an engine for one is built already",
    )
    group.add_argument(
        "--gpu-decode",
        action="store_true",
        help="decode JPEGs and videos on the GPU, for a host with few cores. Pixels differ a bit",
    )


def option_from(args: argparse.Namespace) -> RuntimeOption:
    """The option that the arguments ask for. Contradictions are errors."""
    backend, implied_device = _BACKENDS[args.backend]
    asked_by = f"--backend {args.backend}"
    if trt_flag := (args.use_trt and "--use_trt") or (args.no_wait and "--no-wait"):
        if args.backend != "auto" and backend != Backend.TRT:
            raise errors.OptionError(f"{trt_flag} contradicts {asked_by}. Give one of them.")
        backend, implied_device, asked_by = Backend.TRT, Device.GPU, trt_flag
    device, device_id = args.device or (implied_device or Device.CPU, 0)
    is_auto = device is None
    if device is None:
        device = Device.GPU if implied_device is None else implied_device
    if implied_device is not None and implied_device != device:
        raise errors.OptionError(
            f"{asked_by} runs on the {implied_device.name}, which contradicts "
            f"--device {device.name.lower()}. Give one of them."
        )
    if args.fp16 and args.precision in ("fp32", "bf16"):
        raise errors.OptionError(
            f"--fp16 contradicts --precision {args.precision}. Give one of them."
        )
    if args.fp16 and device == Device.CPU:
        warn_once("--fp16 is for the GPU. On the CPU a model runs in FP32; add --device gpu.")
    option = RuntimeOption()
    option.backend, option.device, option.device_id = backend, device, device_id
    option.gpu_optional = is_auto and device == Device.GPU
    option.trt_option.build_in_background = args.no_wait
    option.strict = args.strict
    option.pick_fastest = args.backend == "fastest"
    option.cpu_thread_num = args.threads or -1
    option.precision = args.precision
    half = args.fp16 or args.precision == "fp16"
    option.trt_option.enable_fp16 = option.ort_option.enable_fp16 = half
    option.compare_backends = not args.no_compare
    for name, shapes in args.trt_shape:
        option.trt_option.set_shape(name, *shapes)
    return option


def settle_bare_flags(words: Sequence[str]) -> list[str]:
    """Stop a bare ``--use_trt`` from taking the file name after it as its value."""
    following = [*words[1:], ""]
    return [
        f"{word}=true" if word in _TRT_FLAGS and after.lower() not in _TRUTHS else word
        for word, after in zip(words, following, strict=False)
    ]


def positive_int(text: str) -> int:
    """An argparse type."""
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number above 0, not {text!r}")
    return int(text)


def fraction(text: str) -> float:
    """An argparse type for thresholds."""
    try:
        if 0 <= float(text) <= 1:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"expected a number from 0 to 1, not {text!r}")


def _truth(text: str) -> bool:
    if text.lower() not in _TRUTHS:
        raise argparse.ArgumentTypeError(f"expected True or False, not {text!r}")
    return _TRUTHS[text.lower()]


def _device(text: str) -> tuple[Device | None, int]:
    """``None`` stands for auto."""
    try:
        named = parse_device(text)
    except errors.OptionError:
        raise argparse.ArgumentTypeError(
            f"expected auto, cpu, gpu or gpu:N, not {text!r}"
        ) from None
    return None if named.optional else named.device, named.number or 0


def _shape_range(text: str) -> tuple[str, list[list[int]]]:
    name, _, shapes = text.rpartition("=")
    shape = r"[0-9]{1,9}(x[0-9]{1,9})*"
    if not name or not re.fullmatch(f"{shape}(,{shape}){{0,2}}", shapes):
        raise argparse.ArgumentTypeError(f"expected INPUT=MIN,OPT,MAX, not {text!r}")
    return name, [list(map(int, one.split("x"))) for one in shapes.split(",")]
