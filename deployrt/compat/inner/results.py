"""FastDeploy's JSON form of a result."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from deployrt.errors import InputError
from deployrt.results.base import Result
from deployrt.results.classification import ClassifyResult
from deployrt.results.detection import DetectionResult
from deployrt.results.masks import Mask

_ADDED = {"rotated_boxes": np.float32, "keypoints": np.float32, "track_ids": np.int64}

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
    return json.dumps({"label_ids": result.label_ids, "scores": result.scores})


def fd_result_to_json(result: Result | list[Any]) -> Any:
    """A result as JSON text, or a list of results as a list of such texts."""
    if isinstance(result, list):
        return [fd_result_to_json(one) for one in result]
    if isinstance(result, DetectionResult):
        return detection_to_json(result)
    if isinstance(result, Mask):
        return mask_to_json(result)
    if isinstance(result, ClassifyResult):
        return classify_to_json(result)
    raise InputError(
        f"Only a DetectionResult or ClassifyResult can be written, not {type(result).__name__}"
    )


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
        added = {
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


def _parsed(result: Json) -> Any:
    return json.loads(result) if isinstance(result, str | bytes) else result
