"""Refuses a YOLO whose values on a real photo cannot be what its layout says."""

from __future__ import annotations

from typing import ClassVar, TypeVar

import numpy as np

from deployrt.errors import ModelError
from deployrt.hub.sample import sample_photo
from deployrt.media.images import to_bgr
from deployrt.ops.nms.candidates import view_candidates
from deployrt.ops.thresholds import HIGHEST_SCORE
from deployrt.option import RuntimeOption
from deployrt.runtime.core import Runtime
from deployrt.vision.detection.decoder import BoxDecoder
from deployrt.vision.detection.layouts import final_rows
from deployrt.vision.detection.model import Detector
from deployrt.vision.pipeline.spec import ModelSpec

Y = TypeVar("Y", bound="CheckedYolo")

_LARGEST_FRACTION = 2
_SMALLEST_CANVAS = 32


class CheckedYolo(Detector):
    _family: ClassVar[str]

    def __init__(self, spec: ModelSpec, option: RuntimeOption | None) -> None:
        super().__init__(spec, option)
        self._check_values()

    @classmethod
    def from_spec(cls: type[Y], spec: ModelSpec, option: RuntimeOption | None = None) -> Y:
        model = super().from_spec(spec, option)
        model._check_values()
        return model

    def _check_values(self) -> None:
        try:
            check_values(self.spec, self.runtime)
        except BaseException:
            self.close()
            raise


def check_values(spec: ModelSpec, runtime: Runtime) -> None:
    """Runs once for a model and layout. Only a pass is remembered, as a backend may be at fault."""
    store = spec.store
    if store.source.format in ("wts", "exported") or store.info.nms or len(store.info.inputs) != 1:
        return

    def run() -> bool:
        if fault := _find_fault(spec, runtime):
            cure = (
                "Load the ONNX file that it was built from, whose graph shows the layout"
                if store.source.format == "engine"
                else "Export it again with its framework's own exporter and settings"
            )
            keyword = "its keywords" if spec.decoder.extras else "layout="
            raise ModelError(
                f"{store.source.name} is not the {spec.family} detector that it seems to be: on a "
                f"photo {fault}. {cure}, or name the right one with {keyword}."
            )
        return True

    store.remember(f"values fit {spec.decoder} and {len(spec.labels)} names", bool, run)


def _find_fault(spec: ModelSpec, runtime: Runtime) -> str | None:
    (image,) = runtime.inputs
    tensor = spec.preprocessing.run(to_bgr(sample_photo()))
    batch = np.repeat(tensor[None].astype(image.dtype), max(image.shape[0], 1), axis=0)
    names = (output.name for output in runtime.outputs)
    by_name = dict(zip(names, runtime.run({image.name: batch}), strict=True))
    decoder: BoxDecoder = spec.decoder
    outputs = [by_name[name] for name in decoder.outputs]
    if decoder.candidates:
        boxes, scores, objectness, _ = view_candidates(
            decoder.candidates, outputs, 0, decoder.extras
        )
        if objectness is not None:
            if objectness.any() and (scores == 0).any() and (scores == np.rint(scores)).all():
                return "its class scores are all whole numbers, as class ids are"
            scores = np.vstack([scores, objectness])
    else:
        boxes, scores, labels = final_rows(decoder.layout, outputs, 0)
        boxes, labels = boxes[scores > 0], labels[scores > 0]
        is_id = (labels == np.rint(labels)) & (labels < (len(spec.labels) or np.inf))
        if (wrong := labels[~is_id & ~np.isnan(labels)]).size:
            return f"it gives {wrong[0]:g} as a class id"
    if scores.size and np.abs(scores).max() > HIGHEST_SCORE:
        return f"its scores run from {scores.min():.3g} to {scores.max():.3g}, not from 0 to 1"
    is_large = min(tensor.shape[1:]) >= _SMALLEST_CANVAS
    is_small = boxes.size and 0 < np.abs(boxes).max() <= _LARGEST_FRACTION
    if is_large and is_small and _may_be_learned(spec):
        return "its boxes are fractions of the image, as RT-DETR's are, and not pixels"
    return None


def _may_be_learned(spec: ModelSpec) -> bool:
    """A graph without weights only passes on its pixels, which lie within 0 to 1 as well."""
    operators = spec.store.tails.operators
    return not operators or any("Conv" in kind or kind in ("MatMul", "Gemm") for kind in operators)
