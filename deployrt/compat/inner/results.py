"""FastDeploy's JSON form of a result."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np

from deployrt.errors import InputError
from deployrt.results.base import Result
from deployrt.results.classification import ClassifyResult
from deployrt.results.detection import DetectionResult
from deployrt.results.keypoints import KeyPointDetectionResult
from deployrt.results.masks import Mask
from deployrt.results.ocr import OCRResult
from deployrt.results.segmentation import SegmentationResult

_ADDED = {"rotated_boxes": np.float32, "keypoints": np.float32, "track_ids": np.int64}
# FastDeploy's keys, in its order.
_KEYS: dict[type, tuple[str, ...]] = {
    ClassifyResult: ("label_ids", "scores"),
    KeyPointDetectionResult: ("keypoints", "scores", "num_joints"),
    OCRResult: ("boxes", "text", "rec_scores", "cls_scores", "cls_labels"),
    SegmentationResult: ("label_map", "score_map", "shape", "contain_score_map"),
}

R = TypeVar("R", KeyPointDetectionResult, OCRResult, SegmentationResult)
Json = Mapping[str, Any] | str | bytes  # Text, or already parsed.


def mask_to_json(result: Mask) -> str:
    return json.dumps({"data": result.data, "shape": result.shape})


def detection_to_json(result: DetectionResult) -> str:
    """FastDeploy's keys, and after them the columns of a model or tracker that it has none for."""
    upright = not result.rotated_boxes  # Only such boxes have masks there.
    record = {
        "boxes": result.boxes,
        "scores": result.scores,
        "label_ids": result.label_ids,
        "masks": list(map(mask_to_json, result.masks)) if upright else [],
        "contain_masks": result.contain_masks and upright,
    }
    added = {name: result._array(name).tolist() for name in _ADDED if name in result._arrays}
    return json.dumps(record | added)


def classify_to_json(result: ClassifyResult) -> str:
    return _written(ClassifyResult, result)


def keypoint_to_json(result: KeyPointDetectionResult) -> str:
    return _written(KeyPointDetectionResult, result)


def ocr_to_json(result: OCRResult) -> str:
    return _written(OCRResult, result)


def segmentation_to_json(result: SegmentationResult) -> str:
    return _written(SegmentationResult, result)


def _written(kind: type, result: object) -> str:
    return json.dumps({key: getattr(result, key) for key in _KEYS[kind]})


def fd_result_to_json(result: Result | list[Any]) -> Any:
    """A result as JSON text, or a list of results as a list of such texts."""
    if isinstance(result, list):
        return [fd_result_to_json(one) for one in result]
    if isinstance(result, DetectionResult):
        return detection_to_json(result)
    if isinstance(result, Mask):
        return mask_to_json(result)
    for kind in _KEYS:
        if isinstance(result, kind):
            return _written(kind, result)
    raise InputError(f"Only a model's result can be written, not {type(result).__name__}")


def json_to_classify(result: Json) -> ClassifyResult:
    """Read what ``classify_to_json`` wrote, as text or already parsed."""
    try:
        record = _parsed(result)
        rows = list(zip(record["label_ids"], record["scores"], strict=True))
        return ClassifyResult([int(row[0]) for row in rows], [float(row[1]) for row in rows])
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"The JSON is not a classifier's result: {error!r}") from error


def json_to_detection(result: Json) -> DetectionResult:
    """Read what ``detection_to_json`` wrote, as text or already parsed."""
    try:
        record = _parsed(result)
        boxes = [[float(x1), float(y1), float(x2), float(y2)] for x1, y1, x2, y2 in record["boxes"]]
        scores = [float(score) for score in record["scores"]]
        label_ids = [int(label) for label in record["label_ids"]]
        masks = list(map(json_to_mask, record.get("masks") or ()))
        added: dict[str, Any] = {
            key: np.array(record[key], kind) for key, kind in _ADDED.items() if record.get(key)
        }
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"The JSON is not a detection result: {error!r}") from error
    if not len(boxes) == len(scores) == len(label_ids):
        raise InputError(
            f"The JSON has {len(boxes)} boxes, {len(scores)} scores and {len(label_ids)} label_ids"
        )
    detections = DetectionResult()
    detections.boxes, detections.scores, detections.label_ids = boxes, scores, label_ids
    if masks or record.get("contain_masks"):
        detections.masks, detections.contain_masks = masks, True
    detections.attach(**added)._checked_length()
    return detections


def json_to_mask(result: Json) -> Mask:
    """Read what ``mask_to_json`` wrote."""
    try:
        record = _parsed(result)
        return Mask(list(record["data"]), list(record["shape"]))
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"The JSON is not a mask: {error!r}") from error


def json_to_keypoint(result: Json) -> KeyPointDetectionResult:
    """Read what ``keypoint_to_json`` wrote."""
    return _read(KeyPointDetectionResult, result)


def json_to_ocr(result: Json) -> OCRResult:
    """Read what ``ocr_to_json`` wrote."""
    return _read(OCRResult, result)


def json_to_segmentation(result: Json) -> SegmentationResult:
    """Read what ``segmentation_to_json`` wrote."""
    return _read(SegmentationResult, result)


def _read(kind: type[R], result: Json) -> R:
    made = kind()
    try:
        record = _parsed(result)
        for key in _KEYS[kind]:
            setattr(made, key, record[key])
        made.to_arrays()  # It raises unless the fields fit each other.
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"The JSON is no {kind.__name__}: {error!r}") from error
    return made


def _parsed(result: Json) -> Any:
    return json.loads(result) if isinstance(result, str | bytes) else result
