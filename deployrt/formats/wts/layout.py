"""Which release of YOLOv5 a set of weights belongs to, and what its head predicts."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from deployrt.errors import ModelError
from deployrt.formats.weights import Weights

ACTIVATIONS = ("silu", "hardswish", "leaky_relu", "relu")

# Widths and heights in pixels, finest level first, by the number of levels.
_COCO_ANCHORS = {
    3: [[10, 13, 16, 30, 33, 23], [30, 61, 62, 45, 59, 119], [116, 90, 156, 198, 373, 326]],
    4: [
        [19, 27, 44, 40, 38, 94],
        [96, 68, 86, 152, 180, 137],
        [140, 301, 303, 264, 238, 542],
        [436, 615, 739, 380, 925, 792],
    ],
}
_OTHER_MODELS = {
    ".dfl.": "a YOLOv8-style model. Export it to ONNX and load that with YOLOv8",
    ".proto.": "a segmentation model. Only detectors are supported",
    ".linear.": "a classifier. Only detectors are supported",
}


@dataclass(frozen=True)
class Layout:
    release: str
    levels: int  # 3, or 4 for P6.
    activation: str  # The release's own.
    focus: bool = True  # The stem rearranges pixels into channels, and SPP precedes the last block.
    convs_in_neck: bool = False  # The prediction convolutions are layers of their own.
    epsilon: float = 1e-3

    @property
    def strides(self) -> tuple[int, ...]:
        return tuple(8 << level for level in range(self.levels))

    @property
    def detect(self) -> str:
        """The last layer, which holds the anchors."""
        return "model.27" if self.convs_in_neck else f"model.{9 * self.levels - 3}"

    @property
    def predictors(self) -> tuple[str, ...]:
        """The prediction convolutions, finest level first."""
        if self.convs_in_neck:
            return ("model.18", "model.22", "model.26")
        return tuple(f"{self.detect}.m.{level}" for level in range(self.levels))

    @property
    def size(self) -> int:
        """What the release was trained at."""
        return 1280 if self.levels == 4 else 640

    @property
    def default_anchors(self) -> np.ndarray:
        return np.array(_COCO_ANCHORS[self.levels], np.float32).reshape(self.levels, -1, 2)


def find_layout(weights: Weights) -> Layout:
    for part, what in _OTHER_MODELS.items():
        if weights.has_part(part):
            raise ModelError(f"{weights.name} holds the weights of {what}.")
    levels = 4 if "model.33.m.3.weight" in weights else 3
    if "model.0.conv.conv.weight" not in weights:
        return Layout("v6.0 to v7.0", levels, "silu", focus=False)
    if "model.2.cv4.conv.weight" not in weights:
        return Layout("v4.0 or v5.0", levels, "silu")
    if "model.18.weight" in weights:
        return Layout("v1.0", 3, "leaky_relu", convs_in_neck=True, epsilon=1e-4)
    return Layout("v2.0 to v3.1", levels, "hardswish")


def stored_anchors(weights: Weights, layout: Layout) -> np.ndarray | None:
    """[levels, anchors, 2] in pixels, finest level first, if the file has them."""
    in_cells, in_pixels, strides = (
        f"{layout.detect}.{name}" for name in ("anchors", "anchor_grid", "strides")
    )
    if strides in weights and sorted(found := weights.take(strides).tolist()) != [*layout.strides]:
        raise ModelError(
            f"{weights.name}: {strides} is {found[:8]}, but this layout has {list(layout.strides)}"
        )
    keys = [key for key in (in_pixels, in_cells) if key in weights]
    if not keys:
        return None
    # Releases with Focus predict from anchor_grid; later ones from anchors.
    key = keys[0] if layout.focus else keys[-1]
    weights.ignore(in_cells)
    weights.ignore(in_pixels)
    values = weights.take(key)
    if values.size % (2 * layout.levels) or values.min() <= 0:
        raise ModelError(
            f"{weights.name}: the {values.size} values of {key} are not positive widths and "
            f"heights for {layout.levels} levels"
        )
    anchors = values.reshape(layout.levels, -1, 2)
    if layout.convs_in_neck:  # v1.0 lists the coarsest level first.
        anchors = anchors[::-1]
    return anchors if key == in_pixels else anchors * np.reshape(layout.strides, (-1, 1, 1))


def count_classes(weights: Weights, layout: Layout, anchors: int, claimed: int | None) -> int:
    """The class count that the first prediction layer has room for."""
    layer = layout.predictors[0]
    filters = weights.take(f"{layer}.bias").size
    classes = filters // anchors - 5
    if filters % anchors or classes < 1:
        raise ModelError(
            f"{weights.name}: {layer}.bias holds {filters} values, which is not "
            f"{anchors} anchors x (5 + classes). Pass the model's own anchors=."
        )
    if claimed is not None and claimed != classes:
        held = weights.take(f"{layer}.weight").size
        raise ModelError(
            f"{weights.name}: {layer}.weight holds {held} values, for a class count of {classes}, "
            f"but num_classes={claimed} needs {held // filters * anchors * (5 + claimed)}. "
            "Leave num_classes out: the weights decide it."
        )
    return classes
