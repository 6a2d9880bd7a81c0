"""Reading bundle.json, and checking that the network beside it is the one it describes."""

import hashlib
import json
import math
from pathlib import Path
from typing import Any, Dict, List, NamedTuple

from .errors import BundleError

FORMAT = "deployrt-bundle"
VERSION = 1
SETTINGS_FILE = "bundle.json"
NETWORK_FILE = "model.onnx"
LAYOUTS = ("boxes_scores", "boxes_then_scores", "yolov5", "yolov8")

_CURE = "Copy the whole bundle again, or export it again."


class Nms(NamedTuple):
    method: str  # "hard", "matrix" or "none".
    score_threshold: float
    iou_threshold: float
    nms_top_k: int  # Per class, before suppression. Negative means all.
    keep_top_k: int  # Per image, after it. Negative means all.
    normalized: bool  # False adds one pixel to widths and heights.
    eta: float
    background_label: int
    multi_label: bool
    group_by_class: bool
    post_threshold: float
    gaussian: bool
    gaussian_sigma: float


class Head(NamedTuple):
    layout: str
    outputs: List[str]
    space: str  # Boxes are in pixels of the "image" or the "network", or "unit" fractions.
    clip: bool


class Network(NamedTuple):
    sha256: str
    inputs: Dict[str, str]  # The type of each.
    precision: str  # Of the graph itself.
    oldest_tensorrt: List[int]
    float32_nodes: List[str]  # With FP16 on, these stay FP32.
    float16_nodes: List[str]


class Preprocessing(NamedTuple):
    """Sizes are (height, width), and colours are RGB."""

    input: str
    canvas: List[int]
    channels_first: bool
    resize: Dict[str, Any]
    normalize: List[Dict[str, Any]]
    padded: List[int]  # This much of the canvas has pad_fill around the image.
    pad_fill: List[float]
    stride_fill: List[float]  # The rest has this.


class Settings(NamedTuple):
    fp16: bool  # The default.
    nms: Nms
    labels: List[str]
    head: Head
    preprocessing: Preprocessing
    network: Network


def read_settings(folder: Path) -> Settings:
    path = folder / SETTINGS_FILE
    try:
        record = json.loads(path.read_bytes())
        if not isinstance(record, dict) or record.pop("format", None) != FORMAT:
            raise ValueError("it is not a bundle's settings file")
        version = record.pop("version", None)
        if version != VERSION:
            raise ValueError(f"its version is {version!r}, and this runner reads {VERSION}")
        settings: Settings = _checked(record, Settings, "the file")
        _check_choice("method", settings.nms.method, ("hard", "matrix", "none"))
        _check_choice("layout", settings.head.layout, LAYOUTS)
        _check_choice("space", settings.head.space, ("image", "network", "unit"))
        for name in ("score_threshold", "iou_threshold", "post_threshold"):
            if getattr(settings.nms, name) > 1:
                raise ValueError(f"{name} is a fraction, so it cannot be above 1")
        digest = _sha256(folder / NETWORK_FILE)
    except OSError as error:
        raise BundleError(f"Cannot read {error.filename}: {error.strerror}. {_CURE}") from error
    except ValueError as error:
        raise BundleError(f"Cannot use {path}: {error}. {_CURE}") from error
    if digest != settings.network.sha256:
        raise BundleError(
            f"{folder / NETWORK_FILE} was cut short or changed, or belongs to another bundle. "
            + _CURE
        )
    return settings


def _checked(value: Any, kind: Any, name: str) -> Any:
    """``value`` as the annotated ``kind``. People edit the labels and the NMS settings."""
    if hasattr(kind, "_fields"):
        for key in sorted(set(_checked(value, dict, name)).symmetric_difference(kind._fields)):
            raise ValueError(f"{name} {'has an unknown key' if key in value else 'lacks'} {key!r}")
        return kind(*(_checked(value[key], kind.__annotations__[key], key) for key in kind._fields))
    if hasattr(kind, "__args__"):
        if len(kind.__args__) == 2:
            return _checked(value, dict, name)
        return [_checked(item, kind.__args__[0], name) for item in _checked(value, list, name)]
    is_number = type(value) in (int, float) and math.isfinite(value)
    if not (is_number if kind is float else kind is Any or type(value) is kind):
        raise ValueError(f"{name} must be of type {kind.__name__}, not {value!r:.40}")
    return value


def _check_choice(name: str, value: str, choices: tuple) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(choices)}, not {value!r}")


def _sha256(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while file.peek(1):
            digest.update(file.read(1 << 20))
    return digest.hexdigest()
