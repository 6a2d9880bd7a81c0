"""Paddle's weight files, mapped into memory and checked against the program.

A combined file is the records of all weights in the order of their names, without the names.
"""

from __future__ import annotations

import math
import mmap
import struct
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


def map_weights(program: Program, weights: Path | bytes, model: str) -> dict[str, np.ndarray]:
    """Read-only views of the weights. ``model`` names the program in messages."""
    if not program.weights:
        return {}
    specs = [program.tensors[name] for name in program.weights]
    if isinstance(weights, bytes):
        return _Records(weights, "the weights buffer", model).read_all(specs)
    if not weights.is_dir():
        return _Records(_map(weights), str(weights), model).read_all(specs)
    arrays: dict[str, np.ndarray] = {}
    for spec, file in zip(specs, variable_files(program, weights), strict=True):
        check_model_file(file)  # Read, not mapped: each mapping would hold a file descriptor.
        arrays |= _Records(file.read_bytes(), str(file), model).read_all([spec])
    return arrays


def variable_files(program: Program, folder: Path) -> list[Path]:
    """The files of a model that keeps each weight in its own."""
    for name in program.weights:
        if Path(name).anchor or ".." in Path(name).parts or "\0" in name:
            raise ModelError(f"The weight {name!r} names a file outside {folder}")
    return [folder / name for name in program.weights]


def _map(file: Path) -> mmap.mmap:
    check_model_file(file)
    try:
        with file.open("rb") as stream:
            return mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)
    except OSError as error:
        raise ModelError(f"Cannot map {file} into memory: {error.strerror}") from error


class _Records:
    def __init__(self, data: bytes | mmap.mmap, name: str, model: str) -> None:
        self._data, self._name, self._model = data, name, model
        self._offset = 0

    def read_all(self, specs: list[TensorSpec]) -> dict[str, np.ndarray]:
        arrays = {spec.name: self._read(spec) for spec in specs}
        if left := len(self._data) - self._offset:
            raise self._mismatch(f"{left:,} bytes are left after the last weight")
        return arrays

    def _read(self, spec: TensorSpec) -> np.ndarray:
        dtype_name, shape = self._header(spec.name)
        fits = len(shape) == len(spec.shape) and all(
            size >= 0 and wanted in (size, -1)
            for size, wanted in zip(shape, spec.shape, strict=True)
        )
        if not fits or dtype_name != spec.dtype:
            raise self._mismatch(
                f"{spec.name!r} should be {spec.dtype} {list(spec.shape)}, "
                f"but is {dtype_name} {list(shape)}"
            )
        dtype = np.dtype("uint16" if dtype_name == "bfloat16" else dtype_name)
        count = math.prod(shape)
        start = self._skip(count * dtype.itemsize, spec.name)
        return np.frombuffer(self._data, dtype, count, start).reshape(shape)

    def _header(self, weight: str) -> tuple[str, tuple[int, ...]]:
        version, levels = self._unpack("<IQ", weight)
        if version != 0 or levels > _MAX_SEQUENCE_LEVELS:
            raise self._not_a_record(weight)
        for _ in range(levels):
            self._skip(self._unpack("<Q", weight)[0], weight)
        version, size = self._unpack("<II", weight)
        if version != 0 or not 0 < size <= _MAX_HEADER_BYTES:
            raise self._not_a_record(weight)
        start = self._skip(size, weight)
        header = new_message("Tensor")
        try:
            header.ParseFromString(self._data[start : start + size])
        except DecodeError as error:
            raise self._not_a_record(weight) from error
        return DTYPES.get(header.dtype, "of an unknown type"), tuple(header.shape)

    def _unpack(self, layout: str, weight: str) -> tuple[int, ...]:
        return struct.unpack_from(layout, self._data, self._skip(struct.calcsize(layout), weight))

    def _skip(self, size: int, weight: str) -> int:
        start, self._offset = self._offset, self._offset + size
        if self._offset > len(self._data):
            raise ModelError(
                f"{self._name} is cut short: it ends at byte {len(self._data):,}, before the end "
                f"of the weight {weight!r} of {self._model}. Copy or download it again."
            )
        return start

    def _not_a_record(self, weight: str) -> ModelError:
        if self._data[:1] == b"\x80":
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
