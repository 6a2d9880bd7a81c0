"""NMS as data: what a model's graph, its family or its user asks for."""

from __future__ import annotations

import math
from dataclasses import asdict, dataclass
from numbers import Integral, Real
from typing import Any, Literal

from deployrt.errors import OptionError
from deployrt.ops.thresholds import warn_of_percent


@dataclass(frozen=True)
class NmsSettings:
    """Candidates are the (class, anchor) pairs that score strictly above ``score_threshold``.

    Equal scores are ordered by class, then anchor. Results come by falling score, or by class
    and then falling score with ``group_by_class``. All arithmetic is float32.
    """

    # "hard" drops a box whose IoU with a kept box of its class is strictly above the limit.
    # "matrix" decays scores instead. "none" only thresholds and takes the best.
    method: Literal["hard", "matrix", "none"] = "hard"
    score_threshold: float = 0.25
    iou_threshold: float = 0.5
    nms_top_k: int = -1  # Per class, before suppression. Negative means all.
    keep_top_k: int = 300  # Per image, after it. Negative means all.
    normalized: bool = True  # False adds one pixel to widths and heights.
    eta: float = 1.0  # Below 1, shrinks an IoU limit above 0.5 after each kept box of a class.
    background_label: int = -1
    multi_label: bool = True  # False enters each anchor under its best class only.
    group_by_class: bool = False
    post_threshold: float = 0.0  # Matrix: decayed scores must be strictly above this.
    gaussian: bool = False
    gaussian_sigma: float = 2.0
    agnostic: bool = False  # All classes suppress each other, and share one nms_top_k.

    def __post_init__(self) -> None:
        if self.method not in ("hard", "matrix", "none"):
            raise OptionError(f"The NMS method must be hard, matrix or none, not {self.method!r}")
        for name in ("score_threshold", "iou_threshold", "eta", "post_threshold", "gaussian_sigma"):
            value = getattr(self, name)
            if not isinstance(value, Real) or not math.isfinite(value):
                raise OptionError(f"The NMS {name} must be a finite number, not {value!r}")
        for name in ("score_threshold", "iou_threshold", "post_threshold"):
            warn_of_percent(f"The NMS {name}", getattr(self, name))
        for name in ("nms_top_k", "keep_top_k", "background_label"):
            value = getattr(self, name)
            if not isinstance(value, Integral) or not -(2**31) <= int(value) < 2**31:
                raise OptionError(f"The NMS {name} must be a 32-bit integer, not {value!r}")

    def to_json(self) -> dict[str, Any]:
        """As sidecars and bundles hold it. Only a quantised model's may be ``agnostic``."""
        return {name: value for name, value in asdict(self).items() if value or name != "agnostic"}
