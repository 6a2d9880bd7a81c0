"""Prebuilt TensorRT engines, plain or behind Ultralytics' JSON header."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from deployrt.errors import ModelError, UnsupportedModelError
from deployrt.formats.engine_record import read_record
from deployrt.formats.source import ModelSource, NetworkInfo, check_model_file, content_digest

if TYPE_CHECKING:
    import onnx_ir as ir


def looks_like_engine(start: bytes) -> bool:
    return start[1:4] == b"trt" or _has_header(start)


def _has_header(start: bytes) -> bool:
    return start[3:5] == b"\0{"  # A little-endian length below 16 MB, then JSON.


class EngineSource(ModelSource):
    format = "engine"
    # Describing an engine loads it, which only the GPU that it was built for can do.
    _device_id, _cuda_driver = 0, "auto"

    def __init__(self, path: Path) -> None:
        check_model_file(path)
        self.name = str(path)
        self._path = path

    def use_gpu(self, device_id: int, cuda_driver: str) -> None:
        self._device_id, self._cuda_driver = device_id, cuda_driver

    @property
    def files(self) -> tuple[Path, ...]:
        return (self._path,)

    def fingerprint(self) -> str:
        return content_digest(self.files)

    def read(self) -> tuple[dict[str, Any], bytes]:
        """The header, if there is one, and the plain engine."""
        data = self._path.read_bytes()
        record = read_record(self._path)
        if record is not None and not record.describes(data):
            raise ModelError(
                f"{self._path} is damaged or was replaced: it does not match {record.path}"
            )
        header: dict[str, Any] = {}
        if _has_header(data[:8]):
            end = 4 + int.from_bytes(data[:4], "little")
            try:
                header, data = json.loads(data[4:end]), data[end:]
            except (ValueError, RecursionError) as error:
                raise ModelError(f"The JSON header of {self._path} is damaged: {error}") from error
        if data[1:4] != b"trt":
            raise ModelError(f"{self._path} does not hold a TensorRT engine")
        return header, data

    def describe(self) -> NetworkInfo:
        from deployrt.cuda.devices import open_driver
        from deployrt.cuda.tensorrt import load_tensorrt

        header, plan = self.read()
        library = load_tensorrt()
        with open_driver(self._device_id, self._cuda_driver):
            engine, runtime = library.deserialize(plan)
            inputs, outputs = library.tensors(engine)
            del engine, runtime
        return NetworkInfo(inputs, outputs, metadata=header_metadata(header))

    def to_onnx(self) -> ir.Model:
        raise UnsupportedModelError(f"{self.name} is a TensorRT engine, which only TensorRT runs")


def header_metadata(header: dict[str, Any]) -> dict[str, str]:
    """The header as the same exporter writes it into ONNX files: Python literals."""
    names = header.get("names")
    if isinstance(names, dict) and all(key.isdecimal() for key in names):
        header = {**header, "names": {int(key): name for key, name in names.items()}}
    return {key: str(value) for key, value in header.items()}
