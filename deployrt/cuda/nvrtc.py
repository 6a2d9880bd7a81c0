"""Compiling CUDA source with NVRTC, which needs neither a GPU nor a CUDA toolkit."""

from __future__ import annotations

from deployrt.errors import BackendError
from deployrt.extras import install_hint, require


def compile_cubin(source: str, capability: tuple[int, int]) -> bytes:
    nvrtc = require("cuda.bindings.nvrtc", "cuda")
    try:
        _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"deployrt.cu", 0, [], [])
    except Exception as error:  # The type for a missing library differs between releases.
        raise BackendError(f"NVRTC cannot be loaded: {error}", install_hint("cuda")) from error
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
