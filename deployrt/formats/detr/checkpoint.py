"""A checkpoint's tensors, under one set of names whichever release of transformers saved them."""

from __future__ import annotations

import re
from pathlib import Path

import ml_dtypes  # noqa: F401  Teaches NumPy bfloat16, which safetensors then reads.
import numpy as np
from safetensors import SafetensorError, safe_open

from deployrt.errors import ModelError
from deployrt.formats.source import check_model_file
from deployrt.formats.weights import Weights

MAX_WEIGHT_BYTES = 1 << 30  # DETR with ResNet-101 has 240 MB, and FP16 doubles on loading.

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
    tensors = {}
    try:
        with safe_open(path, "np") as file:
            for key in file.keys():  # noqa: SIM118  It is not a mapping.
                if key.endswith(".num_batches_tracked"):
                    continue
                if (dtype := file.get_slice(key).get_dtype()) not in ("F32", "F16", "BF16", "F64"):
                    raise ModelError(f"{path}: {key} is {dtype}. Quantised DETR is not supported.")
                tensors[_usual_name(key)] = file.get_tensor(key).astype(np.float32, copy=False)
    except (SafetensorError, OSError) as error:
        raise ModelError(
            f"{path} is not a safetensors file, or is cut short ({error}). Copy it again."
        ) from error
    return Weights(tensors, str(path), "DETR")


def _usual_name(key: str) -> str:
    for pattern, replacement in _RENAMES:
        key = re.sub(pattern, replacement, key)
    return key
