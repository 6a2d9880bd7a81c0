"""FastDeploy's JSON form of a result."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from deployrt.errors import InputError
from deployrt.results.base import Result
from deployrt.results.classification import ClassifyResult
from deployrt.results.detection import DetectionResult


def detection_to_json(result: DetectionResult) -> str:
    return json.dumps(
        {
            "boxes": result.boxes,
            "scores": result.scores,
            "label_ids": result.label_ids,
            "masks": [],
            "contain_masks": False,
        }
    )


def classify_to_json(result: ClassifyResult) -> str:
    return json.dumps({"label_ids": result.label_ids, "scores": result.scores})


def fd_result_to_json(result: Result | list[Any]) -> Any:
    """A result as JSON text, or a list of results as a list of such texts."""
    if isinstance(result, list):
        return [fd_result_to_json(one) for one in result]
    if isinstance(result, DetectionResult):
        return detection_to_json(result)
    if isinstance(result, ClassifyResult):
        return classify_to_json(result)
    raise InputError(
        f"Only a DetectionResult or ClassifyResult can be written, not {type(result).__name__}"
    )


def json_to_classify(result: Mapping[str, Any] | str | bytes) -> ClassifyResult:
    """Read what ``classify_to_json`` wrote, as text or already parsed."""
    try:
        record = json.loads(result) if isinstance(result, str | bytes) else result
        rows = list(zip(record["label_ids"], record["scores"], strict=True))
        return ClassifyResult([int(row[0]) for row in rows], [float(row[1]) for row in rows])
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"The JSON is not a classifier's result: {error!r}") from error


def json_to_detection(result: Mapping[str, Any] | str | bytes) -> DetectionResult:
    """Read what ``detection_to_json`` wrote, as text or already parsed."""
    try:
        record = json.loads(result) if isinstance(result, str | bytes) else result
        boxes = [[float(x1), float(y1), float(x2), float(y2)] for x1, y1, x2, y2 in record["boxes"]]
        scores = [float(score) for score in record["scores"]]
        label_ids = [int(label) for label in record["label_ids"]]
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"The JSON is not a detection result: {error!r}") from error
    if not len(boxes) == len(scores) == len(label_ids):
        raise InputError(
            f"The JSON has {len(boxes)} boxes, {len(scores)} scores and {len(label_ids)} label_ids"
        )
    if record.get("masks"):
        raise InputError("The JSON holds masks, which deployrt does not support")
    detections = DetectionResult()
    detections.boxes, detections.scores, detections.label_ids = boxes, scores, label_ids
    return detections
