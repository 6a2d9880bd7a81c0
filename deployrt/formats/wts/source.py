"""A YOLOv5 network rebuilt from a .wts file."""

from __future__ import annotations

import json
from collections.abc import Sequence
from numbers import Integral
from pathlib import Path
from reprlib import repr as shortened
from typing import TYPE_CHECKING, Any

import numpy as np

from deployrt.errors import ModelError, OptionError
from deployrt.formats.source import ModelSource, NetworkInfo, check_model_file, content_digest
from deployrt.formats.weights import Weights
from deployrt.formats.wts.layout import (
    ACTIVATIONS,
    Layout,
    count_classes,
    find_layout,
    stored_anchors,
)
from deployrt.formats.wts.text import read_wts

if TYPE_CHECKING:
    import onnx_ir as ir

MAX_SIDE = 8192


class WtsSource(ModelSource):
    """The layout, widths, depths, anchors and class count come from the tensors.

    ``size`` is a side or (height, width). ``anchors`` holds widths and heights in pixels for each
    level, finest first. ``num_classes`` is only checked against the weights.
    """

    format = "wts"

    def __init__(
        self,
        path: Path | str,
        *,
        size: int | Sequence[int] | None = None,
        activation: str | None = None,
        anchors: Any = None,
        num_classes: int | None = None,
    ) -> None:
        check_model_file(Path(path))
        if activation not in (None, *ACTIVATIONS):
            raise OptionError(f"activation must be one of {ACTIVATIONS}, not {activation!r}")
        self.name, self.path = str(path), Path(path).absolute()
        self.size = as_size(size)
        self.activation = activation
        self.anchors = _as_anchors(anchors)
        self.num_classes = as_class_count(num_classes)

    @property
    def files(self) -> tuple[Path, ...]:
        return (self.path,)

    def fingerprint(self) -> str:
        overrides = [self.size, self.activation, self.anchors, self.num_classes]
        return content_digest([self.path, json.dumps(overrides).encode()])

    def describe(self) -> NetworkInfo:
        from deployrt.formats.onnx.values import describe_model

        model, notes = self._build()
        return describe_model(model, self.name, notes=notes)

    def to_onnx(self) -> ir.Model:
        return self._build()[0]

    def _build(self) -> tuple[ir.Model, tuple[str, ...]]:
        from deployrt.formats.wts.network import build_network

        weights = Weights(read_wts(self.path), self.name, "YOLOv5")
        layout = find_layout(weights)
        stored = stored_anchors(weights, layout)
        anchors = self._choose_anchors(layout, stored)
        classes = count_classes(weights, layout, anchors.shape[1], self.num_classes)
        size = self.size or (layout.size, layout.size)
        if size[0] % layout.strides[-1] or size[1] % layout.strides[-1]:
            raise OptionError(
                f"{self.name} needs a size that is a multiple of {layout.strides[-1]}, not {size}"
            )
        activation = self.activation or layout.activation
        model = build_network(weights, layout, activation, anchors, classes, size)
        model.metadata_props.update(stride=str(layout.strides[-1]), release=layout.release)
        return model, self._notes(layout, has_anchors=stored is not None)

    def _choose_anchors(self, layout: Layout, stored: np.ndarray | None) -> np.ndarray:
        if self.anchors is None:
            return layout.default_anchors if stored is None else stored
        given = np.array(self.anchors, np.float32)
        needed = (layout.levels, given.shape[1]) if stored is None else stored.shape[:2]
        if given.shape[:2] != needed:
            raise ModelError(
                f"{self.name} has {needed[0]} levels of {needed[1]} anchors, but anchors= gives "
                f"{given.shape[0]} levels of {given.shape[1]}"
            )
        return given

    def _notes(self, layout: Layout, has_anchors: bool) -> tuple[str, ...]:
        assumed = []
        if self.size is None:
            assumed.append(f"size={layout.size}")
        if self.activation is None:
            hint = ' (v2.0 needs "leaky_relu")' if layout.activation == "hardswish" else ""
            assumed.append(f'activation="{layout.activation}"{hint}')
        if self.anchors is None and not has_anchors:
            assumed.append(
                f"anchors={layout.default_anchors.reshape(layout.levels, -1).astype(int).tolist()}"
            )
        if not assumed:
            return ()
        return (
            f"assuming {', '.join(assumed)}: the defaults of YOLOv5 {layout.release}, as this file "
            "does not record them. Pass them to confirm or change them.",
        )


def as_size(size: Any) -> tuple[int, int] | None:
    """(height, width) from that pair or from one side."""
    if size is None:
        return None
    sides = list(size) if isinstance(size, list | tuple | np.ndarray) else [size, size]
    if len(sides) != 2 or not all(
        isinstance(s, Integral) and 0 < int(s) <= MAX_SIDE for s in sides
    ):
        raise OptionError(
            f"size must be a side or (height, width), from 1 to {MAX_SIDE}, not {shortened(size)}"
        )
    return int(sides[0]), int(sides[1])


def as_class_count(count: Any) -> int | None:
    if count is not None and (not isinstance(count, Integral) or int(count) < 1):
        raise OptionError(f"num_classes must be a positive integer, not {shortened(count)}")
    return None if count is None else int(count)


def _as_anchors(anchors: Any) -> list[Any] | None:
    if anchors is None:
        return None
    try:
        array = np.array(anchors, np.float32).reshape(len(anchors), -1, 2)
        if np.isfinite(array).all() and array.min() > 0:
            return array.tolist()
    except (TypeError, ValueError):
        pass
    raise OptionError(
        "anchors must list positive widths and heights for each level, such as "
        f"[[10, 13, 16, 30, 33, 23], ...], not {shortened(anchors)}"
    )
