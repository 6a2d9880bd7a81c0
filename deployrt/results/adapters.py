"""Results as other libraries' objects."""

from __future__ import annotations

from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from deployrt.errors import BackendError
from deployrt.extras import require

if TYPE_CHECKING:
    from deployrt.results.detection import DetectionResult


def data_frame(table: dict[str, Any] | list[dict[str, Any]]) -> Any:
    return _library("pandas").DataFrame(table)


def box_table(result: DetectionResult) -> dict[str, Any]:
    """Columns of plain numbers, but for keypoints and corners, which are an array a row."""
    result._checked_length()
    origin = {"source": result.source, "frame": result.frame}
    table: dict[str, Any] = {
        name: [value] * len(result) for name, value in origin.items() if value is not None
    }
    table |= {"class": np.array(result.class_names, str), "label_id": result.label_ids_array}
    table["score"] = result.scores_array
    table |= zip(("x1", "y1", "x2", "y2"), result._bounds().T, strict=True)
    held = result._held()
    if "track_ids" in held:
        table["track_id"] = held["track_ids"]
    for name, key in {"rotated_boxes": "rotated_box", "keypoints": "keypoints"}.items():
        if name in held:
            table[key] = list(held[name])
    if (masks := result.instance_masks) is not None:
        table["mask_area"] = masks.areas()
    return table


def supervision_detections(result: DetectionResult) -> Any:
    result._checked_length()
    held = {name: column.copy() for name, column in result._held().items()}
    data: dict[str, Any] = {"class_name": np.array(result.class_names, str)}
    if "rotated_boxes" in held:
        data["xyxyxyxy"] = held["rotated_boxes"].reshape(-1, 4, 2)  # Its name for them.
    if "keypoints" in held:
        data["keypoints"] = held["keypoints"]
    masks = result.instance_masks
    return _library("supervision").Detections(
        xyxy=result._bounds().copy(),
        mask=masks.full() if masks else None,
        confidence=held["scores"],
        class_id=held["label_ids"].astype(int),
        tracker_id=held.get("track_ids"),
        data=data,
    )


def _library(name: str) -> ModuleType:
    try:
        return require(name, None)
    except BackendError as error:
        raise BackendError(error.reason, f"Run pip install {name}.") from error
