"""What each installed GPU package asks of the card and the driver. Only metadata is read."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Iterator
from importlib import metadata
from typing import NamedTuple

from deployrt.cuda.driver import GpuInfo

Capability = tuple[int, int]
PASCAL, VOLTA, TURING = (6, 0), (7, 0), (7, 5)
FIRST_DRIVER = {12: 525, 13: 580}  # By CUDA version.


class Wheel(NamedTuple):
    name: str
    version: str
    cuda: int | None  # Unknown for one that was not built for PyPI.
    runs_on: Callable[[Capability], bool] = lambda _: True

    def misfit(self, gpu: GpuInfo) -> str | None:
        """Why it cannot run on ``gpu``, if that is certain."""
        what = f"{self.name} {self.version}"
        if not self.runs_on(gpu.capability) or (self.cuda == 13 and gpu.capability < TURING):
            capability = "{}.{}".format(*gpu.capability)
            return f"{what} does not run on {gpu.name} (compute capability {capability})"
        if self.cuda and (newest := newest_cuda(gpu)) and newest < self.cuda:
            return f"{what} needs CUDA {self.cuda}, and the driver is for CUDA {gpu.driver_version}"
        return None


def newest_cuda(gpu: GpuInfo) -> int | None:
    """A driver runs every release of its major version of CUDA, and all older ones."""
    return int(gpu.driver_version.partition(".")[0]) if gpu.driver_version else None


def installed_wheels(extra: str) -> list[Wheel]:
    """Those that the ``cuda``, ``onnxruntime-gpu`` or ``tensorrt`` extra would run with."""
    return list({"cuda": _cuda, "onnxruntime-gpu": _onnxruntime, "tensorrt": _tensorrt}[extra]())


def onnxruntime_runs_on(capability: Capability) -> bool:
    """Whether its CUDA 12 wheel has code for such a card."""
    if sys.platform == "win32":  # It holds 5.2, 6.1, and 7.5 onwards.
        return capability >= (5, 2) and capability not in (PASCAL, VOLTA)
    return capability >= PASCAL


def version_of(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def _cuda() -> Iterator[Wheel]:
    # Of two NVRTCs cuda-bindings loads the newer, whatever its own version.
    nvrtc = "nvidia-cuda-nvrtc" if version_of("nvidia-cuda-nvrtc") else "nvidia-cuda-nvrtc-cu12"
    for name in ("cuda-bindings", nvrtc):
        if version := version_of(name):
            yield Wheel(name, version, _release(version)[0])


def _onnxruntime() -> Iterator[Wheel]:
    if not (version := version_of("onnxruntime-gpu")):
        return
    wants = re.search(r"nvidia-cudnn-cu(\d+)", " ".join(metadata.requires("onnxruntime-gpu") or ()))
    if wants is None:
        yield Wheel("onnxruntime-gpu", version, None)
        return
    yield Wheel("onnxruntime-gpu", version, int(wants[1]), onnxruntime_runs_on)
    if cudnn := version_of(wants[0]):
        oldest = TURING if _release(cudnn) >= (9, 11) else (5, 0)
        yield Wheel(wants[0], cudnn, int(wants[1]), lambda card: card >= oldest)


def _tensorrt() -> Iterator[Wheel]:
    # TensorRT-RTX is used only where there is no other.
    for family in ("tensorrt", "tensorrt-rtx"):
        for name, cuda in ((f"{family}-cu13", 13), (f"{family}-cu12", 12), (family, None)):
            if version := version_of(name):
                rule = _tensorrt_rule if family == "tensorrt" else _rtx_rule
                yield Wheel(name, version, cuda, rule(_release(version)))
                return


def _tensorrt_rule(release: tuple[int, ...]) -> Callable[[Capability], bool]:
    oldest = TURING if release >= (10, 5) else VOLTA if release >= (10,) else (5, 0)
    return lambda card: card >= oldest


def _rtx_rule(release: tuple[int, ...]) -> Callable[[Capability], bool]:
    # H100 and B200 are no RTX cards. A later release may take them.
    return lambda card: card >= TURING and (card[0] not in (9, 10) or release >= (1, 8))


def _release(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)[:2]))
