"""From a detector's outputs to its result."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import lru_cache
from typing import Any, Literal, cast, get_args

import numpy as np

from deployrt.backends.base import Binding
from deployrt.configs.labels import MAX_CLASSES
from deployrt.cuda.driver import Driver
from deployrt.errors import ModelError, OptionError
from deployrt.formats.onnx.source import HOLDS_NMS
from deployrt.formats.rewired import NMS_WAS_CUT
from deployrt.formats.source import NetworkInfo
from deployrt.formats.store import ModelStore
from deployrt.log import warn_once
from deployrt.ops.image.plan import Size
from deployrt.ops.nms import cpu
from deployrt.ops.nms.candidates import (
    CandidateLayout,
    Candidates,
    Kept,
    Rows,
    nan_scores_error,
    view_candidates,
)
from deployrt.ops.nms.cuda import DeviceNms, fixed_settings
from deployrt.ops.nms.mapping import BoxMapping
from deployrt.ops.nms.reference import take
from deployrt.ops.nms.settings import NmsSettings
from deployrt.ops.thresholds import HIGHEST_SCORE, check_fraction
from deployrt.results.detection import DetectionResult
from deployrt.vision.detection.layouts import HostLayout, decode_levels, final_rows
from deployrt.vision.detection.on_device import DeviceBoxDecoder
from deployrt.vision.pipeline.decoder import Decoder, DeviceDecoder, Use
from deployrt.vision.pipeline.picture import Picture
from deployrt.vision.pipeline.spec import ModelSpec

_DEFAULT_SCORES = {"show": 0.5, "verify": 0.25, "loose": 0.25}
_LOOSE_SHARE = 0.8  # Of the score threshold.
_CANDIDATE_LAYOUTS = get_args(CandidateLayout)
# Other families' files hold no thresholds. Their defaults suit pictures, and would cut mAP short.
_FAMILIES_WITH_THRESHOLDS = ("PaddleDetectionModel", "PPYOLO", "PPYOLOE", "PicoDet", "YOLOv3")
_UNUSED_BY = {
    "hard": ("post_threshold", "gaussian", "gaussian_sigma"),
    "matrix": ("iou_threshold", "eta"),
    "none": ("post_threshold", "gaussian", "gaussian_sigma", "iou_threshold", "eta", "normalized"),
}


@dataclass(frozen=True)
class BoxDecoder(Decoder[NmsSettings, DetectionResult]):
    """How to read a detector's outputs."""

    layout: CandidateLayout | HostLayout
    outputs: tuple[str, ...]  # In the order that the layout lists them.
    # Boxes are in pixels of the original image, of the network's input, or fractions of the image.
    space: Literal["image", "network", "unit"] = "image"
    clip: bool = False  # Clip the final boxes to the image.
    strides: tuple[int, ...] = ()  # Of each level, for "levels".

    stage, title = "nms", "NMS"

    @property
    def fused_work(self) -> str:  # type: ignore[override]
        return "preprocessing and NMS" if self.candidates else "preprocessing"

    @property
    def candidates(self) -> CandidateLayout | None:
        """The layout, if the NMS kernels read it directly."""
        return cast(CandidateLayout, self.layout) if self.layout in _CANDIDATE_LAYOUTS else None

    @property
    def is_final(self) -> bool:
        """Whether the network has done its own NMS."""
        return self.layout != "levels" and self.layout not in _CANDIDATE_LAYOUTS

    def decode(
        self, outputs: Sequence[np.ndarray], index: int, picture: Picture, settings: NmsSettings
    ) -> DetectionResult:
        boxes, scores, labels, _ = self.kept(outputs, index, picture, settings)
        return DetectionResult.from_arrays(self.mapping(picture).apply(boxes), scores, labels)

    def kept(
        self, outputs: Sequence[np.ndarray], index: int, picture: Picture, settings: NmsSettings
    ) -> Kept:
        """One image's rows, in the head's coordinates. A final row's anchor is its place."""
        if self.is_final:
            kept = self._real_rows(final_rows(self.layout, outputs, index), settings)
            if settings.agnostic and settings.method == "hard":
                kept = self._across_classes(kept, outputs, index, settings)
        else:
            kept = self._suppressed(outputs, index, picture.geometry.canvas, settings)
        # Paddle's rows are never guessed at, so their scores are what the network means.
        if len(kept.scores) and kept.scores.max() > HIGHEST_SCORE and self.layout != "paddle_rows":
            raise self._misread(f"a score of {kept.scores.max():g}")
        return kept

    def _real_rows(self, rows: Rows, nms: NmsSettings) -> Kept:
        """The final rows that pass the threshold. Filler has a score of 0 or a class of -1."""
        boxes, scores, labels = rows
        if np.isnan(scores).any():
            raise nan_scores_error()
        real = np.flatnonzero((scores > max(np.float32(nms.score_threshold), 0)) & (labels >= 0))
        boxes, scores = boxes[real].astype(np.float32), scores[real].astype(np.float32)
        return Kept(boxes, scores, self.class_ids(labels[real]), real)

    def class_ids(self, labels: np.ndarray) -> np.ndarray:
        """A final layout's labels as int32."""
        for label in dict.fromkeys(labels.tolist()):  # They are few, so this beats NumPy.
            if label % 1 or label >= MAX_CLASSES:
                raise self._misread(f"a class id of {label:g}")
        return labels.astype(np.int32)

    def _across_classes(
        self, rows: Kept, outputs: Sequence[np.ndarray], image: int, nms: NmsSettings
    ) -> Kept:
        angles = self.angles(outputs, image)
        candidates = Candidates(rows.boxes, rows.scores[None], centred=angles is not None)
        angles = None if angles is None else angles[rows.anchors]
        return take(rows, cpu.nms(candidates, replace(nms, background_label=-1), angles).anchors)

    def angles(self, outputs: Sequence[np.ndarray], image: int) -> np.ndarray | None:
        """``[A, 1]``, if the boxes are rotated."""
        return None

    @property
    def extras(self) -> int:
        """How many other values follow an anchor's scores, or a final row's class."""
        return 0

    def _suppressed(
        self, outputs: Sequence[np.ndarray], image: int, canvas: Size, nms: NmsSettings
    ) -> Kept:
        if self.candidates:
            candidates = view_candidates(self.candidates, outputs, image, self.extras)
            scored = outputs[self.layout == "boxes_scores"][image]
        else:
            candidates = decode_levels(self.strides, [one[image] for one in outputs], canvas)
            scored = candidates.scores
        # The whole output is quickest to scan, but only NaN in its scores hides detections.
        if scored.size and np.isnan(scored.max()) and _has_nan_scores(candidates):
            raise nan_scores_error()
        return cpu.nms(candidates, nms, self.angles(outputs, image))

    def _misread(self, what: str) -> ModelError:
        return ModelError(
            f"Read in the layout {self.layout!r}, the network gives {what}, which no detector "
            "does. Its outputs have another layout, or lack their sigmoid. Name the right one with "
            "layout=, export it again, or run it with deployrt.Runtime."
        )

    def mapping(self, picture: Picture) -> BoxMapping:
        (height, width), geometry = picture.size, picture.geometry
        clip_to = picture.size if self.clip else (0, 0)
        if self.space == "network":
            return BoxMapping(geometry.offset, geometry.scale_factor, clip_to)
        scale = (1 / height, 1 / width) if self.space == "unit" else (1, 1)
        return BoxMapping((0, 0), scale, clip_to)

    def keywords(self, settings: NmsSettings) -> dict[str, float]:
        return {
            "conf_threshold": settings.score_threshold,
            "nms_iou_threshold": settings.iou_threshold,
        }

    def settings_for(self, spec: ModelSpec, use: Use, given: Mapping[str, Any]) -> NmsSettings:
        """``agnostic_nms`` may be given too, and for "score", ``max_boxes``."""
        others = ("agnostic_nms", "max_boxes") if use == "score" else ("agnostic_nms",)
        spec.refuse_unknown(name for name in given if name not in others)
        nms, conf = spec.settings, given.get("conf_threshold", _DEFAULT_SCORES.get(use))
        if use == "score":
            is_from_graph = spec.store.info.nms or NMS_WAS_CUT in spec.store.info.metadata
            if spec.family not in _FAMILIES_WITH_THRESHOLDS and not is_from_graph:
                nms = replace(nms, score_threshold=0.01, iou_threshold=0.65, keep_top_k=100)
            nms = replace(nms, keep_top_k=given.get("max_boxes", nms.keep_top_k))
        if "agnostic_nms" in given:
            nms = _with_agnostic(nms, given["agnostic_nms"])
        nms = self.with_thresholds(spec, nms, conf, given.get("nms_iou_threshold"))
        if use == "loose":
            nms = replace(nms, method="none" if nms.method == "hard" else nms.method, keep_top_k=-1)
            return _with_thresholds(nms, nms.score_threshold * _LOOSE_SHARE, None)
        return nms

    def with_thresholds(
        self, spec: ModelSpec, nms: NmsSettings, conf: float | None, iou: float | None
    ) -> NmsSettings:
        for name, value in (("conf_threshold", conf), ("nms_iou_threshold", iou)):
            if value is not None:
                check_fraction(name, value)
        name = spec.store.source.name
        if iou is not None and (nms.method != "hard" or (self.is_final and not nms.agnostic)):
            reason = (
                "matrix NMS has none" if nms.method == "matrix" else "deployrt runs no NMS for it"
            )
            warn_once(f"nms_iou_threshold has no effect on {name}: {reason}")
        if conf is not None and conf < nms.score_threshold and self._has_own_threshold(spec):
            warn_once(f"{name} applies its own score threshold, which conf_threshold cannot lower")
        return _with_thresholds(nms, conf, iou)

    def _has_own_threshold(self, spec: ModelSpec) -> bool:
        if self.layout == "padded_rows":  # Most hold the best rows, whatever their scores.
            return HOLDS_NMS in spec.store.info.metadata
        return self.is_final

    def describe(self, settings: NmsSettings) -> dict[str, Any]:
        return {
            name: round(value, 6) if isinstance(value, float) else value
            for name, value in asdict(settings).items()
            if name not in _UNUSED_BY[settings.method] and (value or name != "agnostic")
        }

    def why_not_fused(self, info: NetworkInfo) -> str | None:
        if self.layout in ("paddle_rows", "indexed_rows") or _rows_vary(self, info):
            return "the size of its outputs depends on what it finds"
        if self.candidates is None:
            return super().why_not_fused(info)
        if set(self.dtypes(info)) not in ({"float32"}, {"float16"}):
            return "the GPU kernels lack its tensor types"
        return None

    def lane_key(self, settings: NmsSettings) -> Hashable:
        return fixed_settings(settings)

    def on_device(
        self, driver: Driver, store: ModelStore, binding: Binding, settings: NmsSettings
    ) -> DeviceDecoder[NmsSettings, DetectionResult]:
        if self.candidates is None:
            return super().on_device(driver, store, binding, settings)
        outputs = [(binding.pointers[name], binding.shapes[name]) for name in self.outputs]
        dtype, stream = np.dtype(self.dtypes(store.info)[0]), binding.stream
        return DeviceBoxDecoder(
            self, DeviceNms(driver, store.cache, stream, self.candidates, outputs, dtype, settings)
        )


def _has_nan_scores(candidates: Candidates) -> bool:
    parts = (candidates.scores, candidates.objectness)
    return any(part is not None and np.isnan(part).any() for part in parts)


def _rows_vary(decoder: BoxDecoder, info: NetworkInfo) -> bool:
    shapes = (one.shape for one in info.outputs if one.name in decoder.outputs)
    return HOLDS_NMS in info.metadata and any(-1 in shape[1:] for shape in shapes)


def _with_agnostic(nms: NmsSettings, wanted: Any) -> NmsSettings:
    """A model that runs no NMS gets hard NMS, whose limit it has had no use for."""
    if wanted not in (False, True):
        raise OptionError(f"agnostic_nms must be True or False, not {wanted!r:.60}")
    method = "hard" if wanted and nms.method == "none" else nms.method
    return replace(nms, agnostic=bool(wanted), method=method)


@lru_cache(maxsize=64)
def _with_thresholds(nms: NmsSettings, conf: float | None, iou: float | None) -> NmsSettings:
    if conf is not None:
        # Matrix NMS lowers scores, so the threshold applies to its results too.
        post = float(conf) if nms.method == "matrix" else nms.post_threshold
        nms = replace(nms, score_threshold=float(conf), post_threshold=post)
    return nms if iou is None else replace(nms, iou_threshold=float(iou))
