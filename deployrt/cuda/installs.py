"""The install that works for this card, driver and platform. pyproject.toml defines the extras."""

from __future__ import annotations

import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from deployrt.cuda.cards import find_card
from deployrt.cuda.driver import GpuInfo
from deployrt.cuda.wheels import (
    FIRST_DRIVER,
    TURING,
    VOLTA,
    installed_wheels,
    newest_cuda,
    onnxruntime_runs_on,
    version_of,
)
from deployrt.errors import BackendError
from deployrt.extras import install_hint

GPU_EXTRAS = ("cuda", "onnxruntime-gpu", "tensorrt")

# What pip would leave in place, and then shares files with a CUDA 12 install or is preferred to it.
_NVRTC_13 = ("nvidia-cuda-nvrtc",)
_ONNXRUNTIME = (*_NVRTC_13, "onnxruntime", "nvidia-cudnn-cu12", "nvidia-cudnn-cu13")
_TENSORRT = _NVRTC_13 + tuple(
    family + build
    for family in ("tensorrt", "tensorrt-rtx")
    for build in ("", *(f"-cu{n}{part}" for n in (12, 13) for part in ("", "-bindings", "-libs")))
)
_ON_A_JETSON = {
    "onnxruntime": "On a Jetson, install the onnxruntime-gpu wheel that NVIDIA builds for your "
    "JetPack: see docs/install.md.",
    "tensorrt": "On a Jetson, TensorRT comes with JetPack. Make the virtual environment with "
    "--system-site-packages to see it: see docs/install.md.",
}


class _Advice(NamedTuple):
    extra: str = ""
    remove: tuple[str, ...] = ()
    note: str = ""


@contextmanager
def fitting_install(extra: str, device_id: int = 0) -> Iterator[None]:
    """Refuse an extra's packages if they cannot run on the GPU, and make the block's cures fit it.

    The check comes first, because such a library may crash, or fail later without saying why.
    """
    gpu = find_card(device_id)
    if gpu and (reasons := misfits(extra, gpu)):
        raise BackendError("; ".join(reasons), cure_for(gpu, extra))
    with fitting_cures(gpu, extra, "cuda"):
        yield


@contextmanager
def fitting_cures(gpu: GpuInfo | None, *extras: str) -> Iterator[None]:
    """Where a failure says to install one of the extras, say instead what works here."""
    try:
        yield
    except BackendError as error:
        for extra in extras:
            usual = install_hint(extra)
            if usual in error.cure and (fitting := cure_for(gpu, extra)) not in error.cure:
                raise BackendError(error.reason, error.cure.replace(usual, fitting)) from error
        raise


def misfits(extra: str, gpu: GpuInfo) -> list[str]:
    return [reason for wheel in installed_wheels(extra) if (reason := wheel.misfit(gpu))]


def cure_for(gpu: GpuInfo | None, *extras: str) -> str:
    """The steps that give what these extras stand for."""
    advice = [_advise(extra, gpu) for extra in extras]
    steps = list(dict.fromkeys(one.note for one in advice if one.note))
    in_the_way = dict.fromkeys(name for one in advice for name in one.remove if version_of(name))
    if in_the_way:
        steps.append(f"First run pip uninstall -y {' '.join(in_the_way)}.")
    if chosen := dict.fromkeys(one.extra for one in advice if one.extra):
        steps.append(install_hint(",".join(chosen)))
    return " ".join(steps)


def _advise(extra: str, gpu: GpuInfo | None) -> _Advice:
    library = extra.removesuffix("-gpu")
    cpu_wheel = ("onnxruntime",) if extra == "onnxruntime-gpu" else ()
    if library in _ON_A_JETSON and "tegra" in platform.release():
        return _Advice(remove=cpu_wheel, note=_ON_A_JETSON[library])
    if extra not in GPU_EXTRAS:
        return _Advice(extra)
    cuda = (gpu and newest_cuda(gpu)) or 13
    is_old_card = gpu is not None and gpu.capability < TURING
    if sys.platform == "darwin":
        return _Advice(note="There is no CUDA for macOS, so use the CPU.")
    if cuda < 12:
        return _Advice(note=_older_than_cuda_12(extra))
    if extra == "cuda":
        return _Advice("cuda12", _NVRTC_13) if cuda == 12 or is_old_card else _Advice(extra)
    if platform.machine().lower() in ("aarch64", "arm64"):
        if cuda == 13 and not is_old_card and sys.version_info >= (3, 11):
            return _Advice(extra, cpu_wheel)
        return _Advice(
            note=f"On Arm the {extra} extra needs Python 3.11 or newer, driver {FIRST_DRIVER[13]} "
            "or newer, and compute capability 7.5 or higher."
        )
    if gpu is not None and is_old_card:
        return _for_an_old_card(extra, gpu)
    if gpu is not None and cuda == 12:
        if any(
            "rtx" in one.name and one.runs_on(gpu.capability) for one in installed_wheels(extra)
        ):
            library = "tensorrt-rtx"
        return _Advice(f"{library}-cuda12", _TENSORRT if extra == "tensorrt" else _ONNXRUNTIME)
    return _Advice(extra, cpu_wheel)


def _older_than_cuda_12(extra: str) -> str:
    if "tegra" in platform.release():
        return "Before JetPack 6, use the pycuda extra or an exported bundle: see docs/jetson.md."
    return f"The {extra} extra needs NVIDIA's driver {FIRST_DRIVER[12]} or newer, so update that."


def _for_an_old_card(extra: str, gpu: GpuInfo) -> _Advice:
    has_onnxruntime = onnxruntime_runs_on(gpu.capability)
    if gpu.capability >= VOLTA:
        if extra == "tensorrt" and sys.version_info >= (3, 13):
            note = "TensorRT 10.4, the last for this card, needs Python 3.12 or older."
        else:
            note = "" if has_onnxruntime else "On Windows only TensorRT runs on this card."
        return _Advice("volta", _ONNXRUNTIME + _TENSORRT, note)
    if not has_onnxruntime:
        return _Advice(note=f"No current wheel runs on {gpu.name}, so use the CPU.")
    if extra == "tensorrt":
        note = "No TensorRT after 8.6 runs on this card, so use ONNX Runtime (--device gpu)."
        return _Advice("pascal", _ONNXRUNTIME + _TENSORRT, note)
    return _Advice("pascal", _ONNXRUNTIME)
