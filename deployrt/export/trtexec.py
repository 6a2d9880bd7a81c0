"""The trtexec command that builds an exported model."""

from __future__ import annotations

import shlex
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from deployrt.export.targets import Limits
from deployrt.tensors import ShapeRange, TensorSpec

SUGGESTED_MAX_BATCH = 8


def build_command(
    model: Path,
    limits: Limits,
    fp16: bool,
    inputs: Sequence[TensorSpec],
    ranges: Mapping[str, ShapeRange],
    quantised: bool = False,
) -> tuple[str, ...]:
    """``ranges`` are the shapes that the preprocessing makes, where it has bounds."""
    if not limits.is_tensorrt:
        return ()
    words = ["trtexec", f"--onnx={model}", f"--saveEngine={model.with_suffix('.engine')}"]
    if not limits.typed:
        words += ["--int8"] * quantised + ["--fp16"] * fp16
    elif (fp16 or quantised) and limits.name != "tensorrt-11":  # Which is always strongly typed.
        words.append("--stronglyTyped")
    open_inputs = [tensor for tensor in inputs if not tensor.is_static and tensor.name in ranges]
    for end, open_batch in (("min", 1), ("opt", 1), ("max", SUGGESTED_MAX_BATCH)):
        shapes = []
        for tensor in open_inputs:
            batch = open_batch if tensor.shape[0] < 0 else tensor.shape[0]
            sizes = (batch, *getattr(ranges[tensor.name], end)[1:])
            shapes.append(f"{tensor.name}:{'x'.join(map(str, sizes))}")
        if shapes:
            words.append(f"--{end}Shapes={','.join(shapes)}")
    return tuple(words)


def command_line(words: Sequence[str], platform: str) -> str:
    """The words as text to paste into that platform's shell."""
    if platform != "win32":
        return shlex.join(words)
    # cmd.exe keeps single quotes. list2cmdline quotes only for spaces, not for the shell's signs.
    return " ".join(
        f'"{word}"' if set(word) & set("&|<>^();") else subprocess.list2cmdline([word])
        for word in words
    )
