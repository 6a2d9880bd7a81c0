"""Decoders that add a mask, keypoints or a rotation to each box, gathered by its anchor."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from deployrt.backends.base import Binding
from deployrt.cuda.driver import Driver
from deployrt.formats.source import NetworkInfo
from deployrt.formats.store import ModelStore
from deployrt.ops.instances import points
from deployrt.ops.instances.cuda import MOST_PLANES, Work
from deployrt.ops.instances.masks import PackedMasks, axes_of, make_masks
from deployrt.ops.nms.candidates import Rows, view_anchors
from deployrt.ops.nms.settings import NmsSettings
from deployrt.results.detection import DetectionResult
from deployrt.results.masks import InstanceMasks
from deployrt.vision.detection.decoder import BoxDecoder
from deployrt.vision.detection.on_device import DeviceInstanceDecoder
from deployrt.vision.pipeline.decoder import Decoder, DeviceDecoder
from deployrt.vision.pipeline.picture import Picture

_EVERYWHERE = np.array([[0, 0, np.inf, np.inf]], np.float32)


@dataclass(frozen=True)
class InstanceDecoder(BoxDecoder):
    """The layout is one that the NMS kernels read, or "padded_rows"."""

    makes: ClassVar[str]

    @property
    def fused_work(self) -> str:  # type: ignore[override]
        return f"preprocessing{'' if self.is_final else ', NMS'} and {self.makes}"

    def extra_values(self, outputs: Sequence[np.ndarray], image: int) -> np.ndarray:
        """``[A, extras]``."""
        return view_anchors(self.layout, outputs[0], image)[:, -self.extras :]

    @abstractmethod
    def work(self, binding: Binding) -> Work:
        """What the GPU does after NMS."""

    @abstractmethod
    def finish(
        self, rows: Rows, values: np.ndarray, any_empty: bool, picture: Picture
    ) -> DetectionResult:
        """From the rows that the GPU kept, in the image's pixels, and what ``work`` made of them.
        Every frame waits for this, and a NumPy call here costs as much as a small kernel."""

    def why_not_fused(self, info: NetworkInfo) -> str | None:
        if set(self.dtypes(info)) not in ({"float32"}, {"float16"}):
            return "the GPU kernels lack its tensor types"
        return super().why_not_fused(info)

    def on_device(
        self, driver: Driver, store: ModelStore, binding: Binding, settings: NmsSettings
    ) -> DeviceDecoder[NmsSettings, DetectionResult]:
        if self.is_final and settings.agnostic:  # No kernel suppresses final rows.
            return Decoder.on_device(self, driver, store, binding, settings)
        return DeviceInstanceDecoder(self, driver, store, binding, settings)


@dataclass(frozen=True)
class MaskDecoder(InstanceDecoder):
    """The last output is ``[N, planes, H, W]`` of logits over the network's input."""

    # Each anchor has a weight for each of this many planes. Its mask is cut to its box, and the
    # row goes if nothing is left. With 0, each anchor has its own plane, which is not cut.
    prototypes: int = 0
    inside: int = 1  # The value in FastDeploy's ``Mask.data``.

    makes = "masks"

    @property
    def extras(self) -> int:
        return self.prototypes

    def decode(
        self, outputs: Sequence[np.ndarray], index: int, picture: Picture, settings: NmsSettings
    ) -> DetectionResult:
        boxes, scores, labels, anchors = self.kept(outputs, index, picture, settings)
        boxes, planes = self.mapping(picture).apply(boxes), outputs[-1][index]
        axes = axes_of(planes.shape[1:], picture.geometry, picture.size)
        weights = self.extra_values(outputs, index)[anchors] if self.prototypes else None
        planes = planes if self.prototypes else planes[anchors]
        masks = make_masks(planes, weights, self._cut_to(boxes), axes)
        return self._result((boxes, scores, labels), masks, True, picture)

    def _cut_to(self, boxes: np.ndarray) -> np.ndarray:
        return boxes if self.prototypes else _EVERYWHERE.repeat(len(boxes), 0)

    def _result(
        self, rows: Rows, masks: PackedMasks, may_be_empty: bool, picture: Picture
    ) -> DetectionResult:
        boxes, scores, labels = rows
        if may_be_empty and self.prototypes and (left := masks.drop_empty()) is not None:
            boxes, scores, labels = boxes[left], scores[left], labels[left]
        placed = InstanceMasks.from_placed(masks, picture.size, self.inside)
        return DetectionResult.from_arrays(boxes, scores, labels).attach(masks=placed)

    def why_not_fused(self, info: NetworkInfo) -> str | None:
        if self.prototypes > MOST_PLANES:
            return f"the GPU kernels take up to {MOST_PLANES} prototypes"
        return super().why_not_fused(info)

    def work(self, binding: Binding) -> Work:
        name = self.outputs[-1]
        return Work("masks", binding.shapes[name][1], planes=binding.pointers[name])

    def finish(
        self, rows: Rows, values: np.ndarray, any_empty: bool, picture: Picture
    ) -> DetectionResult:
        masks = PackedMasks(self._cut_to(rows[0]), picture.size)
        masks.words = values
        return self._result(rows, masks, any_empty, picture)


@dataclass(frozen=True)
class PoseDecoder(InstanceDecoder):
    shape: tuple[int, int] = (17, 3)  # The points, and each one's values: x, y and maybe a score.

    makes = "keypoints"

    @property
    def extras(self) -> int:
        return self.shape[0] * self.shape[1]

    def decode(
        self, outputs: Sequence[np.ndarray], index: int, picture: Picture, settings: NmsSettings
    ) -> DetectionResult:
        boxes, scores, labels, anchors = self.kept(outputs, index, picture, settings)
        values = self.extra_values(outputs, index)[anchors].reshape(-1, *self.shape)
        mapping = self.mapping(picture)
        result = DetectionResult.from_arrays(mapping.apply(boxes), scores, labels)
        return result.attach(keypoints=points.keypoints(values, mapping))

    def work(self, binding: Binding) -> Work:
        return Work("keypoints", *self.shape)

    def finish(
        self, rows: Rows, values: np.ndarray, any_empty: bool, picture: Picture
    ) -> DetectionResult:
        keypoints = values.reshape(-1, self.shape[0], 3)
        return DetectionResult.from_arrays(*rows).attach(keypoints=keypoints)


@dataclass(frozen=True)
class AngleDecoder(InstanceDecoder):
    """Boxes are centres and sides, in final rows too, and the one extra value is in radians."""

    makes = "rotated boxes"

    @property
    def extras(self) -> int:
        return 1

    def angles(self, outputs: Sequence[np.ndarray], image: int) -> np.ndarray:
        return self.extra_values(outputs, image)

    def decode(
        self, outputs: Sequence[np.ndarray], index: int, picture: Picture, settings: NmsSettings
    ) -> DetectionResult:
        _, scores, labels, anchors = self.kept(outputs, index, picture, settings)
        rows = view_anchors(self.layout, outputs[0], index)[anchors].astype(np.float32)
        corners = points.rotated_corners(rows[:, :4], rows[:, -1], self.mapping(picture))
        return DetectionResult.from_rotated(corners, scores, labels)

    def work(self, binding: Binding) -> Work:
        return Work("rotated_corners")

    def finish(
        self, rows: Rows, values: np.ndarray, any_empty: bool, picture: Picture
    ) -> DetectionResult:
        return DetectionResult.from_rotated(values.reshape(-1, 8), *rows[1:])


@dataclass(frozen=True)
class PolygonDecoder(BoxDecoder):
    """For the layout "boxes_scores" with four corners to a box. Its NMS runs on the host."""

    fused_work = "preprocessing"

    def decode(
        self, outputs: Sequence[np.ndarray], index: int, picture: Picture, settings: NmsSettings
    ) -> DetectionResult:
        corners, scores, labels, _ = self.kept(outputs, index, picture, settings)
        return DetectionResult.from_rotated(self.mapping(picture).apply(corners), scores, labels)

    def on_device(
        self, driver: Driver, store: ModelStore, binding: Binding, settings: NmsSettings
    ) -> DeviceDecoder[NmsSettings, DetectionResult]:
        return Decoder.on_device(self, driver, store, binding, settings)
