"""A checkpoint's tensors, under one set of names whichever release of transformers saved them."""

from __future__ import annotations

import re
from pathlib import Path

import ml_dtypes
import numpy as np
from safetensors import SafetensorError, deserialize

from deployrt.errors import ModelError
from deployrt.formats.source import check_model_file
from deployrt.formats.weights import Weights

MAX_WEIGHT_BYTES = 1 << 30  # DETR with ResNet-101 has 240 MB, and FP16 doubles on loading.

_DTYPES = {"F32": "<f4", "F16": "<f2", "BF16": ml_dtypes.bfloat16, "F64": "<f8"}
_RENAMES = (
    (r"^model\.", ""),
    (r"^backbone\.(conv_encoder\.)?model\.(_backbone\.)?", "backbone."),
    (r"\.o_proj\.", ".out_proj."),
    (r"\.mlp\.fc", ".fc"),
    # transformers' own ResNet, to timm's names.
    (r"\.embedder\.embedder\.convolution\.", ".conv1."),
    (r"\.embedder\.embedder\.normalization\.", ".bn1."),
    (r"\.encoder\.stages\.(\d)\.layers\.", lambda match: f".layer{int(match[1]) + 1}."),
    (r"\.layer\.(\d)\.convolution\.", lambda match: f".conv{int(match[1]) + 1}."),
    (r"\.layer\.(\d)\.normalization\.", lambda match: f".bn{int(match[1]) + 1}."),
    (r"\.shortcut\.convolution\.", ".downsample.0."),
    (r"\.shortcut\.normalization\.", ".downsample.1."),
)


def read_checkpoint(path: Path) -> Weights:
    check_model_file(path)
    if path.stat().st_size > MAX_WEIGHT_BYTES:
        raise ModelError(f"{path} is larger than the limit of {MAX_WEIGHT_BYTES} bytes for DETR")
    try:
        # Not safe_open, which maps the file: overwriting it would then kill the process.
        stored = sorted(deserialize(path.read_bytes()), key=lambda entry: entry[0])
    except (SafetensorError, OSError) as error:
        raise ModelError(
            f"{path} is not a safetensors file, or is cut short ({error}). Copy it again."
        ) from error
    tensors = {}
    for key, tensor in stored:
        if key.endswith(".num_batches_tracked"):
            continue
        if tensor["dtype"] not in _DTYPES:
            raise ModelError(
                f"{path}: {key} is {tensor['dtype']}. Quantised DETR is not supported."
            )
        values = np.frombuffer(tensor["data"], _DTYPES[tensor["dtype"]]).reshape(tensor["shape"])
        tensors[_usual_name(key)] = values.astype(np.float32, copy=False)
    return Weights(tensors, str(path), "DETR")


def _usual_name(key: str) -> str:
    for pattern, replacement in _RENAMES:
        key = re.sub(pattern, replacement, key)
    return key
