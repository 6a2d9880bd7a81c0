"""A checkpoint's config.json: all that the weights' shapes do not tell."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from pathlib import Path
from reprlib import repr as shortened
from typing import Any

from deployrt.errors import ModelError
from deployrt.formats.source import check_model_file

MAX_JSON_BYTES = 16 << 20

CONFIG, PROCESSOR, WEIGHTS = "config.json", "preprocessor_config.json", "model.safetensors"

# Settings that change the network without changing its tensors, and the value that we build.
_MODEL_SETTINGS = {
    "activation_function": "relu",
    "position_embedding_type": "sine",
    "dilation": False,
    "num_channels": 3,
}
_BACKBONE_SETTINGS = {
    "layer_type": "bottleneck",
    "hidden_act": "relu",
    "downsample_in_first_stage": False,
    "downsample_in_bottleneck": False,
    "output_stride": 32,
}
_RESNET = re.compile(r"(\w+/)?resnet-?(50|101|152)(\.\w+)?")


@dataclass(frozen=True)
class DetrConfig:
    encoder_layers: int
    decoder_layers: int
    encoder_attention_heads: int
    decoder_attention_heads: int
    labels: tuple[str, ...]


def read_json(path: Path) -> dict[str, Any]:
    check_model_file(path)
    if path.stat().st_size > MAX_JSON_BYTES:
        raise ModelError(f"{path} is larger than the limit of {MAX_JSON_BYTES} bytes")
    try:
        content = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ModelError(f"{path} is not valid JSON: {error}") from error
    if not isinstance(content, dict):
        raise ModelError(f"{path} must hold a JSON object")
    return content


def require_settings(given: dict[str, Any], supported: dict[str, Any], path: Path) -> None:
    """Refuse a setting that is present with any value but the supported one."""
    for key, value in supported.items():
        if given.get(key) not in (None, value):
            raise ModelError(
                f"{path} sets {key} to {shortened(given[key])}, and deployrt's DETR supports only "
                f"{value!r}"
            )


def read_config(path: Path) -> DetrConfig:
    config = read_json(path)
    if config.get("model_type") != "detr":
        raise ModelError(
            f"{path} describes a model of type {shortened(config.get('model_type'))}. Only 'detr' "
            "can be built from safetensors. deployrt.Runtime runs an ONNX export of any other as "
            "a bare network."
        )
    require_settings(config, {"architectures": ["DetrForObjectDetection"], **_MODEL_SETTINGS}, path)
    _check_backbone(config, path)

    def count(key: str, default: int) -> int:
        value = config.get(key, default)
        if not isinstance(value, int) or value < 1:
            raise ModelError(f"{path}: {key} must be a positive integer, not {shortened(value)}")
        return value

    return DetrConfig(
        count("encoder_layers", 6),
        count("decoder_layers", 6),
        count("encoder_attention_heads", 8),
        count("decoder_attention_heads", 8),
        _labels(config.get("id2label") or {}, path),
    )


def _check_backbone(config: dict[str, Any], path: Path) -> None:
    backbone, arguments = (config.get(key) or {} for key in ("backbone_config", "backbone_kwargs"))
    if not isinstance(backbone, dict) or not isinstance(arguments, dict):
        raise ModelError(f"{path}: backbone_config and backbone_kwargs must be JSON objects")
    require_settings(backbone | arguments, _BACKBONE_SETTINGS, path)
    kind = backbone.get("model_type")
    if kind in (None, "timm_backbone"):
        kind = backbone.get("backbone") or config.get("backbone") or "resnet50"
    if kind != "resnet" and not _RESNET.fullmatch(str(kind)):
        raise ModelError(
            f"{path} names the backbone {shortened(kind)}, and deployrt's DETR supports only "
            "ResNet-50 and its deeper forms"
        )


def _labels(table: Any, path: Path) -> tuple[str, ...]:
    try:
        return tuple(str(table[str(index)]) for index in range(len(table)))
    except (KeyError, TypeError) as error:
        raise ModelError(f"{path}: id2label must name every class, counting from 0") from error
