"""What was found in one image, as text and as a picture."""

import colorsys
from typing import Any, List, Sequence

import cv2
import numpy as np

from .images import to_bgr

_FONT = cv2.FONT_HERSHEY_SIMPLEX
_FAR = 2**24  # OpenCV can still draw this far outside the image.


class DetectionResult:
    """Lists of boxes (x1, y1, x2, y2 in the image's pixels), scores and classes."""

    def __init__(
        self,
        boxes: List[List[float]],
        scores: List[float],
        label_ids: List[int],
        names: Sequence[str] = (),
    ) -> None:
        self.boxes, self.scores, self.label_ids, self.names = boxes, scores, label_ids, names

    @property
    def class_names(self) -> List[str]:
        """Each row's class name, or its id as text where the model has no name for it."""
        return [_name(self.names, label) for label in self.label_ids]

    def __len__(self) -> int:
        return len(self.scores)

    def __bool__(self) -> bool:
        return True  # As in deployrt and FastDeploy: a prediction was made.

    def __repr__(self) -> str:
        return "DetectionResult: [xmin, ymin, xmax, ymax, score, label_id]\n" + "".join(
            f"{x1:.6f},{y1:.6f}, {x2:.6f}, {y2:.6f}, {score:.6f}, {label}\n"
            for (x1, y1, x2, y2), score, label in zip(self.boxes, self.scores, self.label_ids)
        )


def vis_detection(
    image: Any, result: DetectionResult, labels: Sequence[str] = (), score_threshold: float = 0.0
) -> np.ndarray:
    """A copy of the image, with the detections that score at least ``score_threshold``."""
    canvas = to_bgr(image).copy()
    for score, label, box in sorted(zip(result.scores, result.label_ids, result.boxes)):
        if score < score_threshold or not np.isfinite(box).all():
            continue
        x1, y1, x2, y2 = (round(min(max(float(side), -_FAR), _FAR)) for side in box)
        colour = [255 * part for part in colorsys.hsv_to_rgb(label * 0.382 % 1, 0.9, 0.7)]
        cv2.rectangle(canvas, (x1, y1), (x2, y2), colour, 2)

        name = _name(labels or result.names, label)
        is_drawable = all(" " <= letter <= "~" for letter in name)  # OpenCV's font is ASCII.
        text = f"{name if is_drawable else label} {score:.2f}"
        (width, height), below = cv2.getTextSize(text, _FONT, 0.5, 1)
        x, y = max(min(x1, canvas.shape[1] - width), 0), max(y1, height + below)
        cv2.rectangle(canvas, (x, y - height - below), (x + width, y), colour, cv2.FILLED)
        cv2.putText(canvas, text, (x, y - below + 1), _FONT, 0.5, (255, 255, 255), 1, cv2.LINE_AA)
    return canvas


def _name(names: Sequence[str], label: int) -> str:
    return names[label] if label < len(names) and names[label] else str(label)
