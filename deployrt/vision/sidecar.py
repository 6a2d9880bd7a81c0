"""The JSON file beside an exported model, and loading the two back as one model."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from reprlib import repr as shortened
from typing import Any, TypeVar

import xxhash

from deployrt import __version__
from deployrt.configs.textfiles import read_text
from deployrt.errors import ModelError, OptionError
from deployrt.formats.onnx.exported import ExportedSource, sidecar_path  # Pickles look here.
from deployrt.formats.records import as_record
from deployrt.formats.source import NetworkInfo, check_model_file, file_digest
from deployrt.formats.store import ModelStore
from deployrt.ops.image.preprocessing import Preprocessing
from deployrt.ops.nms.settings import NmsSettings
from deployrt.option import RuntimeOption
from deployrt.vision.classification.decoder import ClassDecoder, ClassSettings
from deployrt.vision.clues import Clues
from deployrt.vision.detection.decoder import BoxDecoder
from deployrt.vision.detection.instances import (
    AngleDecoder,
    MaskDecoder,
    PolygonDecoder,
    PoseDecoder,
)
from deployrt.vision.pipeline.decoder import Decoder
from deployrt.vision.pipeline.spec import ModelSpec
from deployrt.vision.segmentation.decoder import MapDecoder, MapSettings

T = TypeVar("T")

FORMAT = "deployrt-export"
VERSION = 1

# By the sidecar's "decoder" key: a decoder's class, and that of its settings.
DECODERS: dict[str, tuple[type[Decoder[Any, Any]], type]] = {
    "boxes": (BoxDecoder, NmsSettings),
    "masks": (MaskDecoder, NmsSettings),
    "keypoints": (PoseDecoder, NmsSettings),
    "angles": (AngleDecoder, NmsSettings),
    "polygons": (PolygonDecoder, NmsSettings),
    "classes": (ClassDecoder, ClassSettings),
    "label_map": (MapDecoder, MapSettings),
}
_UNNAMED_DECODER = "boxes"

_CURE = "Export the model again."


def has_sidecar(onnx_file: str | os.PathLike[str]) -> bool:
    return Path(onnx_file).suffix.lower() == ".onnx" and os.path.lexists(sidecar_path(onnx_file))


def sidecar_bytes(
    spec: ModelSpec, model: bytes, graph: NetworkInfo, export: Mapping[str, Any]
) -> bytes:
    """``graph`` and ``export`` describe the file for other programs. Loading needs neither."""
    decoder = next(name for name, (kind, _) in DECODERS.items() if type(spec.decoder) is kind)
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
        **({} if decoder == _UNNAMED_DECODER else {"decoder": decoder}),
        "head": asdict(spec.decoder),
        spec.decoder.stage: getattr(type(spec.settings), "to_json", asdict)(spec.settings),
        "labels": spec.labels,
    }
    # Plain ASCII, which an old Python reads in any locale. NumPy numbers become Python's.
    return json.dumps(record, indent=2, default=lambda number: number.item()).encode() + b"\n"


def exported_spec(clues: Clues, option: RuntimeOption | None) -> ModelSpec | None:
    """The spec in the model's sidecar, if it has one."""
    if clues.format != "onnx" or not has_sidecar(clues.name):
        return None
    if clues.keywords:
        raise OptionError(
            f"{clues.name} takes its size and labels from {sidecar_path(clues.name)}, so "
            f"{min(clues.keywords)}= does not apply"
        )
    return sidecar_spec(clues.name, option)


def sidecar_spec(
    onnx_file: str | os.PathLike[str], option: RuntimeOption | None = None
) -> ModelSpec:
    """The exported model. NMS in its graph is cut off, and runs as ours on any backend."""
    model, path = Path(onnx_file), sidecar_path(onnx_file)
    check_model_file(model)
    record = _read(path)
    try:
        if _field(record, "model_xxh128", str) != file_digest(model).hex():
            raise ModelError(
                f"{path} belongs to another model, or {model} was changed or cut short after the "
                "export. Copy both files together, or export the model again."
            )
        name = as_record(record.get("decoder", _UNNAMED_DECODER), str, "decoder")
        if name not in DECODERS:
            raise ModelError(f"{path} needs the decoder {shortened(name)}. Upgrade deployrt.")
        decoder_class, settings_class = DECODERS[name]
        decoder = _field(record, "head", decoder_class)
        _check_outputs(decoder)
        if isinstance(record.get("nms"), dict):
            record["nms"].setdefault("agnostic", False)
        settings: Any = _field(record, decoder.stage, settings_class)
        family, labels = _field(record, "family", str), _field(record, "labels", tuple[str, ...])
        preprocessing = Preprocessing.from_json(_field(record, "preprocessing", list))
    except (ValueError, OverflowError) as error:
        raise ModelError(f"{path} is damaged: {error}. {_CURE}") from error
    store = ModelStore(ExportedSource(model, decoder.outputs), option)
    return ModelSpec(family, store, preprocessing, decoder, settings, labels)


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


def _field(record: dict[str, Any], key: str, kind: type[T]) -> T:
    if key not in record:
        raise ValueError(f"{key} is missing")
    return as_record(record[key], kind, key)


def _check_outputs(decoder: Decoder[Any, Any]) -> None:
    count = len(decoder.outputs)
    if not count:
        raise ValueError("head.outputs is empty")
    if isinstance(decoder, BoxDecoder):
        counts = {
            "boxes_scores": [2],
            "paddle_rows": [1, 2, 3],
            "counted": [4],
            "levels": [2 * len(decoder.strides)],
        }
        if count - isinstance(decoder, MaskDecoder) not in counts.get(decoder.layout, [1]):
            raise ValueError(f"the layout {decoder.layout} cannot have {count} outputs")
