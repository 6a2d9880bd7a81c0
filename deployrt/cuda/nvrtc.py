"""Compiling CUDA source with NVRTC, which needs neither a GPU nor a CUDA toolkit."""

from __future__ import annotations

from typing import Any

from deployrt.cuda.cards import list_cards
from deployrt.cuda.driver import GpuInfo
from deployrt.cuda.installs import cure_for, fitting_cures
from deployrt.cuda.wheels import Wheel
from deployrt.errors import BackendError
from deployrt.extras import install_hint, require


def compile_cubin(source: str, capability: tuple[int, int]) -> bytes:
    nvrtc = _nvrtc_for(capability)
    _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"deployrt.cu", 0, [], [])
    try:
        architecture = "sm_{}{}".format(*capability)
        options = [f"--gpu-architecture={architecture}".encode(), b"--fmad=false", b"--std=c++14"]
        (failed,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
        if failed:
            log = bytearray(nvrtc.nvrtcGetProgramLogSize(program)[1])
            nvrtc.nvrtcGetProgramLog(program, log)
            message = log.rstrip(b"\0").decode(errors="replace").strip()
            raise BackendError(f"NVRTC cannot compile for {architecture}: {message}")
        cubin = bytearray(nvrtc.nvrtcGetCUBINSize(program)[1])
        nvrtc.nvrtcGetCUBIN(program, cubin)
        return bytes(cubin)
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _nvrtc_for(capability: tuple[int, int]) -> Any:
    """The library, if such a card and its driver can load what it compiles."""
    cards = (card for card in list_cards() if card.capability == capability)
    gpu = next(cards, GpuInfo(0, "this GPU", capability, 0, ""))
    with fitting_cures(gpu, "cuda"):
        nvrtc = require("cuda.bindings.nvrtc", "cuda")
        try:
            _, major, minor = nvrtc.nvrtcVersion()
        except Exception as error:  # The type for a missing library differs between releases.
            raise BackendError(f"NVRTC cannot be loaded: {error}", install_hint("cuda")) from error
    if reason := Wheel("NVRTC", f"{major}.{minor}", major).misfit(gpu):
        raise BackendError(reason, cure_for(gpu, "cuda"))
    return nvrtc
