"""The JSON file beside an exported model, and loading the two back as one detector."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from reprlib import repr as shortened
from typing import TYPE_CHECKING, Any, get_args

import xxhash

from deployrt import __version__
from deployrt.configs.textfiles import read_text
from deployrt.errors import ModelError
from deployrt.formats.onnx import OnnxSource
from deployrt.formats.source import NetworkInfo, check_model_file, content_digest
from deployrt.formats.store import ModelStore
from deployrt.ops.image.preprocessing import Preprocessing
from deployrt.ops.nms.candidates import CandidateLayout
from deployrt.ops.nms.settings import NmsSettings
from deployrt.option import RuntimeOption
from deployrt.vision.detection.decoder import BoxDecoder, HostLayout
from deployrt.vision.pipeline.spec import ModelSpec

if TYPE_CHECKING:
    import onnx_ir as ir

FORMAT = "deployrt-export"
VERSION = 1

_CURE = "Export the model again."


def sidecar_path(onnx_file: str | os.PathLike[str]) -> Path:
    """Not plain ``.json``: ``model.json`` is Paddle's name for a program."""
    path = Path(onnx_file)
    return path.parent / f"{path.stem}.deployrt.json"


def has_sidecar(onnx_file: str | os.PathLike[str]) -> bool:
    return Path(onnx_file).suffix.lower() == ".onnx" and os.path.lexists(sidecar_path(onnx_file))


def sidecar_bytes(
    spec: ModelSpec, model: bytes, graph: NetworkInfo, export: Mapping[str, Any]
) -> bytes:
    """``graph`` and ``export`` describe the file for other programs. Loading needs neither."""
    record = {
        "format": FORMAT,
        "version": VERSION,
        "written_by": f"deployrt {__version__}",
        "model_xxh128": xxhash.xxh3_128_hexdigest(model),
        "export": export,
        "inputs": [asdict(tensor) for tensor in graph.inputs],
        "outputs": [asdict(tensor) for tensor in graph.outputs],
        "family": spec.family,
        "preprocessing": spec.preprocessing.to_json(),
        "head": asdict(spec.decoder),
        "nms": asdict(spec.settings),
        "labels": spec.labels,
    }
    # Plain ASCII, which an old Python reads in any locale. NumPy numbers become Python's.
    return json.dumps(record, indent=2, default=lambda number: number.item()).encode() + b"\n"


def sidecar_spec(
    onnx_file: str | os.PathLike[str], option: RuntimeOption | None = None
) -> ModelSpec:
    """The exported detector. NMS in its graph is cut off, and runs as ours on any backend."""
    model, path = Path(onnx_file), sidecar_path(onnx_file)
    check_model_file(model)
    record = _read(path)
    try:
        if _field(record, "model_xxh128", str) != _digest(model):
            raise ModelError(
                f"{path} belongs to another model, or {model} was changed or cut short after the "
                "export. Copy both files together, or export the model again."
            )
        head = _head(_field(record, "head", dict))
        family, labels = _field(record, "family", str), _items(record, "labels", str)
        preprocessing = Preprocessing.from_json(_field(record, "preprocessing", list))
        nms = _nms(_field(record, "nms", dict))
    except (ValueError, OverflowError) as error:
        raise ModelError(f"{path} is damaged: {error}. {_CURE}") from error
    store = ModelStore(ExportedSource(model, head.outputs), option)
    return ModelSpec(family, store, preprocessing, head, nms, labels)


class ExportedSource(OnnxSource):
    """An exported graph, up to the tensors that its head reads."""

    format = "exported"

    def __init__(self, file: Path, outputs: tuple[str, ...]) -> None:
        super().__init__(file)
        self.outputs = outputs

    def fingerprint(self) -> str:
        return content_digest([json.dumps([super().fingerprint(), self.outputs]).encode()])

    def describe(self) -> NetworkInfo:
        from deployrt.formats.onnx.values import describe_model

        return describe_model(self.to_onnx(), self.name)

    def to_onnx(self) -> ir.Model:
        from deployrt.formats.onnx.reading import read_model
        from deployrt.formats.onnx.values import replace_outputs

        assert isinstance(self.file, Path)
        check_model_file(self.file)
        model = read_model(self.file, self.name)
        values = {value.name: value for node in model.graph for value in node.outputs}
        for name in self.outputs:
            if name not in values:
                raise ModelError(
                    f"{sidecar_path(self.name)} names the tensor {name!r}, which {self.name} "
                    f"does not have. {_CURE}"
                )
        replace_outputs(model, [values[name] for name in self.outputs])
        return model


def _read(path: Path) -> dict[str, Any]:
    try:
        record = json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise ModelError(f"{path} is not valid JSON: {error}. {_CURE}") from error
    if not isinstance(record, dict) or record.get("format") != FORMAT:
        raise ModelError(f"{path} was not written by deployrt export. {_CURE}")
    version = record.get("version")
    if type(version) is int and version > VERSION:
        raise ModelError(
            f"{path} has format version {version}, and this deployrt reads up to {VERSION}. "
            "Upgrade deployrt."
        )
    if version != VERSION:
        raise ModelError(f"{path} is damaged: its version is {shortened(version)}. {_CURE}")
    return record


def _digest(path: Path) -> str:
    digest = xxhash.xxh3_128()
    with path.open("rb") as file:
        for block in iter(lambda: file.read(1 << 20), b""):
            digest.update(block)
    return digest.hexdigest()


def _field(record: dict[str, Any], key: str, kind: type) -> Any:
    if key not in record:
        raise ValueError(f"{key} is missing")
    if type(record[key]) not in ((int, float) if kind is float else (kind,)):
        raise ValueError(f"{key} must be of type {kind.__name__}, not {shortened(record[key])}")
    return record[key]


def _items(record: dict[str, Any], key: str, kind: type) -> tuple[Any, ...]:
    return tuple(
        _field({f"each of {key}": item}, f"each of {key}", kind)
        for item in _field(record, key, list)
    )


def _head(record: dict[str, Any]) -> BoxDecoder:
    layout, space = _field(record, "layout", str), _field(record, "space", str)
    outputs, strides = _items(record, "outputs", str), _items(record, "strides", int)
    if layout not in (*get_args(CandidateLayout), *get_args(HostLayout)):
        raise ValueError(f"the layout {shortened(layout)} is unknown")
    if space not in ("image", "network", "unit"):
        raise ValueError(f"the space {shortened(space)} is unknown")
    counts = {
        "boxes_scores": [2],
        "paddle_rows": [1, 2, 3],
        "counted": [4],
        "levels": [2 * len(strides)],
    }
    if not outputs or len(outputs) not in counts.get(layout, [1]):
        raise ValueError(f"the layout {layout} cannot have {len(outputs)} outputs")
    return BoxDecoder(layout, outputs, space, _field(record, "clip", bool), strides)


def _nms(record: dict[str, Any]) -> NmsSettings:
    defaults = asdict(NmsSettings())
    for key in record.keys() - defaults.keys():
        raise ValueError(f"the NMS has no setting {shortened(key)}")
    return NmsSettings(**{key: _field(record, key, type(value)) for key, value in defaults.items()})
