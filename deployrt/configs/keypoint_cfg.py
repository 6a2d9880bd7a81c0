"""The ``infer_cfg.yml`` of PaddleDetection's top-down keypoint models."""

from __future__ import annotations

from pathlib import Path
from reprlib import repr as shortened
from typing import Any

from deployrt.configs.textfiles import read_yaml, typed
from deployrt.errors import ModelError, OptionError
from deployrt.ops.image import values
from deployrt.ops.image.preprocessing import Preprocessing

_WARP = "TopDownEvalAffine"
_OTHER_STEPS = ("NormalizeImage", "Permute")


def top_down_entries(path: Path) -> list[Any]:
    """The file's steps, if they start as those of such a model."""
    document = read_yaml(path)
    match document.get("Preprocess") if isinstance(document, dict) else None:
        case [{"type": first}, *_] as entries if first == _WARP:
            return typed(entries)
    raise ModelError(
        f"The Preprocess section of {path} does not start with {_WARP}, so it is not that of a "
        "top-down keypoint model such as PP-TinyPose. Use the infer_cfg.yml of the export."
    )


def read_keypoint_cfg(path: Path) -> Preprocessing:
    """Read and check the file. Every fault is a ModelError that names it."""
    warp, *others = top_down_entries(path)
    try:
        if warp.get("use_udp"):
            raise OptionError(f"deployrt lacks the unbiased form of {_WARP}, use_udp")
        for entry in others:
            if not isinstance(entry, dict) or entry.get("type") not in _OTHER_STEPS:
                raise OptionError(f"{shortened(entry)} is not one of {', '.join(_OTHER_STEPS)}")
        size = values.size("trainsize", warp.get("trainsize"))[::-1]
        return Preprocessing.from_json([{"type": "TopDownAffine", "size": size}, *others])
    except OptionError as error:
        raise ModelError(f"{path}: {error}") from None
