"""FastDeploy's postprocessors: views of a model's ``nms``, or of settings of their own."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any, ClassVar

import numpy as np

from deployrt.compat.inner.preprocessors import View
from deployrt.errors import InputError, OptionError
from deployrt.log import say_ignored
from deployrt.ops.image.steps import Letterbox
from deployrt.ops.nms.candidates import CandidateLayout, Kept, view_candidates
from deployrt.ops.nms.cpu import nms
from deployrt.ops.nms.settings import NmsSettings
from deployrt.results.detection import DetectionResult
from deployrt.results.masks import InstanceMasks


@dataclasses.dataclass(slots=True)
class NMSOption:
    background_label: int = -1
    keep_top_k: int = 100
    nms_eta: float = 1.0
    nms_threshold: float = 0.5
    nms_top_k: int = 1000
    normalized: bool = True
    score_threshold: float = 0.3

    @property
    def nms_option(self) -> NMSOption:
        """FastDeploy keeps the fields one level down."""
        return self


@dataclasses.dataclass(slots=True)
class NMSRotatedOption(NMSOption):
    keep_top_k: int = -1
    nms_threshold: float = 0.1
    nms_top_k: int = 2000
    normalized: bool = False
    score_threshold: float = 0.1

    @property
    def nms_rotated_option(self) -> NMSRotatedOption:
        return self


def _nms_field(name: str) -> Any:
    return property(
        lambda self: getattr(self._owner.nms, name),
        lambda self, value: self._change(**{name: value}),
    )


class _Postprocessor(View):
    __slots__ = ()

    conf_threshold = _nms_field("score_threshold")
    nms_threshold = _nms_field("iou_threshold")
    multi_label = _nms_field("multi_label")

    def _change(self, **values: Any) -> None:
        before = self._owner.nms
        if before.method == "matrix" and "score_threshold" in values:
            values["post_threshold"] = values["score_threshold"]  # As predict's threshold does.
        if before.method != "hard" and "iou_threshold" in values:
            say_ignored("nms_threshold", "this model runs no NMS with an IoU limit here")
        self._owner.nms = dataclasses.replace(before, **values)
        self._owner._postprocessor_changed = True

    def _suppress(self, layout: CandidateLayout, outputs: Sequence[np.ndarray]) -> list[Kept]:
        images = range(len(outputs[0]))
        return [nms(view_candidates(layout, outputs, image), self._owner.nms) for image in images]

    def _result(self, boxes: np.ndarray, scores: np.ndarray, labels: np.ndarray) -> DetectionResult:
        columns = boxes.astype(np.float32), scores.astype(np.float32), labels.astype(np.int32)
        make = DetectionResult.from_rotated if boxes.shape[1] == 8 else DetectionResult.from_arrays
        result = make(*columns)
        result.names = self._owner.labels
        return result


class PaddleDetPostprocessor(_Postprocessor):
    __slots__ = ()

    def __init__(self) -> None:
        self._owner = SimpleNamespace(nms=NmsSettings(group_by_class=True), labels=())
        self.set_nms_option()

    def apply_nms(self) -> None:
        """A graph without NMS is detected anyway. This gives it ``NMSOption``'s defaults."""
        if getattr(self._owner, "_postprocessor_changed", False):
            return
        spec = self._owner.spec
        if spec.store.info.nms is None and not spec.decoder.is_final:
            self.set_nms_option()

    def set_nms_option(self, nms_option: NMSOption | None = None) -> None:
        if not isinstance(nms_option, NMSOption | None):
            raise OptionError(f"nms_option must be an NMSOption, not {type(nms_option).__name__}")
        values = dataclasses.asdict(nms_option or NMSOption())
        self._change(eta=values.pop("nms_eta"), iou_threshold=values.pop("nms_threshold"), **values)

    def set_nms_rotated_option(self, nms_rotated_option: NMSRotatedOption | None = None) -> None:
        self.set_nms_option(nms_rotated_option or NMSRotatedOption())

    def run(self, runtime_results: Sequence[Any]) -> list[DetectionResult]:
        """Read final rows with their counts and any masks, or run NMS on boxes and scores."""
        given = [np.asarray(output) for output in runtime_results]
        outputs = [output.astype(np.float32, copy=False) for output in given[:2]]
        shapes = [output.shape for output in given]
        match shapes:
            case [(_, 6 | 10)]:
                return [self._from_rows(outputs[0])]
            case [(total, 6 | 10), (_,)] if outputs[1].sum() <= total:
                return [self._from_rows(rows) for rows in _by_image(*outputs)]
            case [(total, 6), (_,), (count, _, _)] if outputs[1].sum() <= total == count:
                masks = _by_image(given[2], outputs[1])
                return list(map(self._with_masks, _by_image(*outputs), masks))
            case [(images, anchors, 4 | 8), (n, _, a)] if (n, a) == (images, anchors):
                return [self._result(*kept[:3]) for kept in self._suppress("boxes_scores", outputs)]
        raise InputError(
            "The outputs must be rows [M, 6], their counts [N] and any masks [M, H, W], or boxes "
            f"[N, A, 4] and scores [N, C, A], but their shapes are {list(map(list, shapes))}"
        )

    def _from_rows(self, rows: np.ndarray) -> DetectionResult:
        rows = rows[rows[:, 0] >= 0]  # Old exports say "nothing" with a row of class -1.
        return self._result(rows[:, 2:], rows[:, 1], rows[:, 0])

    def _with_masks(self, rows: np.ndarray, masks: np.ndarray) -> DetectionResult:
        inside = (masks[row] > 0 for row in np.flatnonzero(rows[:, 0] >= 0))  # Padding is -1.
        return self._from_rows(rows).attach(masks=InstanceMasks.from_full(inside, masks.shape[1:]))


def _by_image(rows: np.ndarray, counts: np.ndarray) -> list[np.ndarray]:
    return np.split(rows, counts.astype(int).cumsum())[:-1]


class _YoloPostprocessor(_Postprocessor):
    __slots__ = ()
    _layout: ClassVar[CandidateLayout]

    def __init__(self) -> None:
        self._owner = SimpleNamespace(nms=NmsSettings(), labels=())

    def run(
        self, runtime_results: Sequence[Any], ims_info: Sequence[Mapping[str, Sequence[float]]]
    ) -> list[DetectionResult]:
        """Turn the network's output into results, given the preprocessor's second value."""
        outputs = [np.asarray(output, np.float32) for output in runtime_results]
        self._check(outputs[0].shape if outputs else (), len(ims_info))
        results = []
        for kept, record in zip(self._suppress(self._layout, outputs), ims_info, strict=True):
            size, scale, offset = (np.tile(pair[::-1], 2) for pair in _placement(record))
            boxes = np.clip((kept.boxes - offset) / scale, 0, size)
            results.append(self._result(boxes, kept.scores, kept.labels))
        return results

    def _check(self, shape: tuple[int, ...], images: int) -> None:
        v5 = self._layout == "yolov5"
        anchors, channels = (shape[1:] if v5 else shape[:0:-1]) if len(shape) == 3 else (0, 0)
        if channels < (6 if v5 else 5) or shape[0] != images:
            wanted = "anchors, 5 + classes" if v5 else "4 + classes, anchors"
            raise InputError(f"The output must be [{images}, {wanted}], not {list(shape)}")
        if channels > 10 * anchors:  # No real head has so few anchors for its classes.
            other = "YOLOv8" if v5 else "YOLOv5"
            raise InputError(f"An output of {list(shape)} is {other}'s. Use {other}Postprocessor.")


def _placement(record: Mapping[str, Sequence[float]]) -> tuple[Sequence[float], ...]:
    """An image's size, scale and offset. FastDeploy's records hold only the two shapes."""
    if "offset" in record:
        return record["input_shape"], record["scale_factor"], record["offset"]
    try:
        (height, width), (rows, columns) = record["input_shape"], record["output_shape"]
    except (KeyError, TypeError, ValueError):
        raise InputError("ims_info needs input_shape and output_shape for each image") from None
    place = Letterbox((int(rows), int(columns))).fit(int(height), int(width))
    return (height, width), place.scale_factor, place.offset


class YOLOv5Postprocessor(_YoloPostprocessor):
    __slots__ = ()
    _layout = "yolov5"


class YOLOv8Postprocessor(_YoloPostprocessor):
    __slots__ = ()
    _layout = "yolov8"
