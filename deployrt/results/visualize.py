"""Drawing results with FastDeploy's arguments."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from deployrt.configs.labels import read_labels
from deployrt.errors import InputError
from deployrt.results.box_drawing import draw_detections
from deployrt.results.detection import DetectionResult
from deployrt.results.drawing import Pen, canvas_of


def vis_detection(
    im_data: Any,
    det_result: DetectionResult,
    labels: Sequence[str] | str | os.PathLike[str] = (),
    score_threshold: float = 0.0,
    line_size: int = 1,
    font_size: float = 0.5,
    font_color: Sequence[int] = (255, 255, 255),
    font_thickness: int = 1,
) -> np.ndarray:
    """A BGR copy of the image, with the detections that score at least ``score_threshold``.

    ``labels`` is a list of class names or a file of them; without it the model's own are used.
    """
    if not isinstance(det_result, DetectionResult):
        raise InputError(f"Expected one DetectionResult to draw, not {type(det_result).__name__}")
    if isinstance(labels, str | os.PathLike):
        labels = read_labels(labels) if labels else ()
    names = labels if labels is not None and len(labels) else det_result.names
    pen = Pen.checked(line_size, font_size, font_color, font_thickness)
    canvas = canvas_of(im_data)
    draw_detections(canvas, det_result.filter(score_threshold), names, pen)
    return canvas
