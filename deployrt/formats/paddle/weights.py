"""Paddle's weight files, checked against the program.

A combined file is the records of all weights in the order of their names, without the names.
Files are read once, and never mapped: a mapped file that someone overwrites kills the process.
"""

from __future__ import annotations

import io
import math
import mmap
import struct
from collections.abc import Set
from pathlib import Path

import numpy as np
from google.protobuf.message import DecodeError

from deployrt.errors import ModelError
from deployrt.formats.paddle.program import Program
from deployrt.formats.paddle.schema import DTYPES, new_message
from deployrt.formats.source import check_model_file
from deployrt.tensors import TensorSpec

_MAX_HEADER_BYTES = 256
_MAX_SEQUENCE_LEVELS = 8


def read_weights(program: Program, weights: Path | bytes, model: str) -> dict[str, np.ndarray]:
    """``model`` names the program in messages."""
    if not program.weights:
        return {}
    specs = [program.tensors[name] for name in program.weights]
    # Quantisation changes the types and shapes of these, and leaves their declarations alone.
    quantisers = (operator for operator in program.operators if "quantize" in operator.type)
    loose = {name for operator in quantisers for name in operator.reads()}
    if isinstance(weights, bytes):
        return _Records(io.BytesIO(weights), "the weights buffer", model, loose).read_all(specs)
    parts = [(weights, specs)]
    if weights.is_dir():
        parts = list(zip(variable_files(program, weights), ([s] for s in specs), strict=True))
    arrays: dict[str, np.ndarray] = {}
    for file, its_specs in parts:
        check_model_file(file)
        try:
            with file.open("rb") as stream:
                arrays |= _Records(stream, str(file), model, loose).read_all(its_specs)
        except OSError as error:
            raise ModelError(f"Cannot read {file}: {error.strerror}") from error
    return arrays


def variable_files(program: Program, folder: Path) -> list[Path]:
    """The files of a model that keeps each weight in its own."""
    for name in program.weights:
        if Path(name).anchor or ".." in Path(name).parts or "\0" in name:
            raise ModelError(f"The weight {name!r} names a file outside {folder}")
    return [folder / name for name in program.weights]


class _Records:
    def __init__(self, stream: io.BufferedIOBase, name: str, model: str, loose: Set[str]) -> None:
        self._stream, self._name, self._model, self._loose = stream, name, model, loose
        self._start = stream.read(1)
        self._size = stream.seek(0, io.SEEK_END)
        stream.seek(0)
        # One anonymous block goes back to the system whole. Many arrays would stay in the heap.
        self._memory = memoryview(mmap.mmap(-1, max(self._size, 1), access=mmap.ACCESS_COPY))

    def read_all(self, specs: list[TensorSpec]) -> dict[str, np.ndarray]:
        arrays = {spec.name: self._read(spec) for spec in specs}
        if left := self._size - self._stream.tell():
            raise self._mismatch(f"{left:,} bytes are left after the last weight")
        return arrays

    def _read(self, spec: TensorSpec) -> np.ndarray:
        dtype_name, shape = self._header(spec.name)
        fits = len(shape) == len(spec.shape) and all(
            size >= 0 and wanted in (size, -1)
            for size, wanted in zip(shape, spec.shape, strict=True)
        )
        dtypes = [spec.dtype]
        if spec.name in self._loose:
            dtypes.append("int8")
            fits |= min(shape, default=1) > 0 and math.prod(shape) == math.prod(spec.shape)
        if not fits or dtype_name not in dtypes:
            raise self._mismatch(
                f"{spec.name!r} should be {spec.dtype} {list(spec.shape)}, "
                f"but is {dtype_name} {list(shape)}"
            )
        dtype = np.dtype("uint16" if dtype_name == "bfloat16" else dtype_name)
        data = self._take(math.prod(shape) * dtype.itemsize, spec.name)
        return np.frombuffer(data, dtype).reshape(spec.shape if spec.is_static else shape)

    def _header(self, weight: str) -> tuple[str, tuple[int, ...]]:
        version, levels = self._unpack("<IQ", weight)
        if version != 0 or levels > _MAX_SEQUENCE_LEVELS:
            raise self._not_a_record(weight)
        for _ in range(levels):
            self._take(self._unpack("<Q", weight)[0], weight)
        version, size = self._unpack("<II", weight)
        if version != 0 or not 0 < size <= _MAX_HEADER_BYTES:
            raise self._not_a_record(weight)
        header = new_message("Tensor")
        try:
            header.ParseFromString(bytes(self._take(size, weight)))
        except DecodeError as error:
            raise self._not_a_record(weight) from error
        return DTYPES.get(header.dtype, "of an unknown type"), tuple(header.shape)

    def _unpack(self, layout: str, weight: str) -> tuple[int, ...]:
        return struct.unpack(layout, self._take(struct.calcsize(layout), weight))

    def _take(self, size: int, weight: str) -> memoryview:
        data = self._memory[self._stream.tell() :][:size]
        if len(data) < size or self._stream.readinto(data) < size:
            raise ModelError(
                f"{self._name} is cut short: it ends at byte {self._stream.seek(0, io.SEEK_END):,}"
                f", before the end of the weight {weight!r} of {self._model}. "
                "Copy or download it again."
            )
        return data.toreadonly()

    def _not_a_record(self, weight: str) -> ModelError:
        if self._start == b"\x80":
            return ModelError(
                f"{self._name} is a training checkpoint, not inference weights. "
                "Export the model, and give the .pdiparams file."
            )
        return ModelError(
            f"{self._name} is damaged or is not a Paddle weights file: the record of {weight!r} "
            "cannot be read. Give the .pdiparams file that was exported with the model."
        )

    def _mismatch(self, reason: str) -> ModelError:
        return ModelError(
            f"{self._name} does not belong to {self._model}: {reason}. "
            "Take both files from the same export."
        )
