"""Reading one image's YOLO labels. The numbers are parts of its width and height."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from deployrt.configs.annotations import TrueBox
from deployrt.configs.labels import MAX_CLASSES
from deployrt.configs.textfiles import read_text
from deployrt.errors import InputError

# Keypoints are judged by their object's area, which labels lack. People fill this much of a box.
_PERSON_SHARE = 0.53
_BEYOND_EDGE = 0.5  # Tools let shapes pass the image's edge, but not by as much.
_COCO_JOINTS = 17


def read_rows(
    path: Path, image: int, classes: int, joints: tuple[int, int] | None
) -> list[TrueBox]:
    """``classes`` is their number, or 0. ``joints`` is the data set's ``kpt_shape``."""
    boxes = []
    for number, line in enumerate(read_text(path, may_be_empty=True).splitlines(), 1):
        if words := line.partition("#")[0].split():
            try:
                boxes.append(_row(words, image, classes, joints))
            except ValueError as error:
                raise InputError(f"{path}, line {number} ({line[:40]!r}): {error}.") from error
    return boxes


def _row(words: list[str], image: int, classes: int, joints: tuple[int, int] | None) -> TrueBox:
    try:
        label, *numbers = map(float, words)
    except ValueError:
        raise ValueError(
            "expected a class's number and coordinates, with spaces between and decimal points"
        ) from None
    if not (label.is_integer() and 0 <= label < (classes or MAX_CLASSES)):
        known = f"the {classes} that are named" if classes else "0, 1, 2 and so on"
        raise ValueError(f"the class {words[0]} is not among {known}")
    values = np.array(numbers)
    per_joint = _values_per_joint(values, joints)
    if len(values) != 4 and not per_joint:
        if len(values) < 6 or len(values) % 2:
            raise ValueError(f"it has {len(values)} coordinates, where a box has 4 and no score")
        points = _checked(values).reshape(-1, 2)
        bbox = [*points.min(axis=0).tolist(), *np.ptp(points, axis=0).tolist()]
        (x, y), (next_x, next_y) = points.T, np.roll(points, 1, axis=0).T
        area = abs(float(x @ next_y - y @ next_x)) / 2
        return TrueBox(image, int(label), bbox, area, 0, [numbers])
    x, y, width, height = _checked(values[:4]).tolist()
    if min(width, height) < 0:
        raise ValueError("its width or height is negative")
    box = TrueBox(
        image, int(label), [x - width / 2, y - height / 2, width, height], width * height, 0
    )
    if not per_joint:
        return box
    points = values[4:].reshape(-1, per_joint)
    if per_joint == 2:
        points = np.column_stack([points, (points > 0).any(axis=1) & (points >= 0).all(axis=1)])
    _checked(points[points[:, 2] != 0, :2])
    return box._replace(area=box.area * _PERSON_SHARE, keypoints=points.ravel().tolist())


def _values_per_joint(values: np.ndarray, joints: tuple[int, int] | None) -> int:
    """0 for a row with no keypoints. Lacking ``kpt_shape``, flags tell them from outlines."""
    more = values[4:]
    if joints and len(more):
        if len(more) != joints[0] * joints[1]:
            raise ValueError(
                f"it has {len(more)} values after its box, which kpt_shape contradicts"
            )
        return joints[1]
    flags = more[2::3]
    if not len(more) or len(more) % 3 or not np.isin(flags, (0, 1, 2)).all():
        return 0
    return 3 if len(more) % 2 or 2 in flags or len(flags) == _COCO_JOINTS else 0


def _checked(values: np.ndarray) -> np.ndarray:
    if not (np.abs(values - 0.5) <= 0.5 + _BEYOND_EDGE).all():
        raise ValueError(
            "its coordinates must be parts of the image's size from 0 to 1, not pixels"
        )
    return values
