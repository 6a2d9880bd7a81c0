"""From a map of text probabilities to the corners of lines, and from those to crops."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from deployrt.log import warn_once
from deployrt.ops.image import values
from deployrt.ops.image.plan import Size
from deployrt.ops.thresholds import check_fraction

Box = list[int]  # x and y of four corners, clockwise from the top left.

MOST_REGIONS = 1000
_SAME_ROW = 10  # Pixels.
_STANDING = 1.5  # A crop this much higher than wide is laid on its side.


@dataclass(frozen=True)
class RegionSettings:
    det_db_thresh: float = 0.3  # Above it, a cell of the map is text.
    det_db_box_thresh: float = 0.6  # The least mean of a region.
    det_db_unclip_ratio: float = 1.5  # The network marks a line's core, which grows by this.
    det_db_score_mode: str = "fast"  # The mean is over the rectangle, or for "slow" the contour.
    use_dilation: bool = False
    as_fastdeploy: bool = False  # Round corners on the map, and crop with linear interpolation.

    def __post_init__(self) -> None:
        check_fraction("det_db_thresh", self.det_db_thresh)
        check_fraction("det_db_box_thresh", self.det_db_box_thresh)
        values.triple("det_db_unclip_ratio", [self.det_db_unclip_ratio], 0, 100)
        values.choice("det_db_score_mode", self.det_db_score_mode, ("fast", "slow"))
        values.flag("use_dilation", self.use_dilation)


def find_boxes(chances: np.ndarray, page: Size, settings: RegionSettings) -> list[Box]:
    """``chances`` is float32 [H, W]. The boxes are on the page, in no useful order."""
    grown = [_grown(core, settings.det_db_unclip_ratio) for core in _cores(chances, settings)]
    kept = np.array([cv2.boxPoints(one) for one in grown if min(one[1]) >= 5], np.float32)
    if not len(kept):
        return []
    cells, pixels = np.array(chances.shape[::-1]), np.array(page[::-1])
    if settings.as_fastdeploy:
        corners = np.floor(np.floor(kept + 0.5) / (cells / pixels).astype(np.float32))
    else:
        corners = np.rint(kept / cells.astype(np.float32) * pixels.astype(np.float32))
    quads = np.array([_clockwise(quad) for quad in corners.clip(0, pixels)]).clip(0, pixels - 1)
    sides = np.linalg.norm(quads[:, [1, 3]] - quads[:, :1], axis=2)
    return quads[sides.min(axis=1) >= 4].astype(int).reshape(-1, 8).tolist()


def _cores(chances: np.ndarray, settings: RegionSettings) -> Iterator[np.ndarray]:
    bitmap = np.greater(chances, settings.det_db_thresh).view(np.uint8)
    if settings.use_dilation:
        bitmap = cv2.dilate(bitmap, np.ones((2, 2), np.uint8))
    contours, _ = cv2.findContours(bitmap, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    found = 0
    for contour in contours:
        rectangle = cv2.minAreaRect(contour)
        if min(rectangle[1]) < 3:
            continue
        if found == MOST_REGIONS:
            warn_once(
                f"A page has over {MOST_REGIONS:,} regions of text. The highest are left out."
            )
            return
        found += 1
        corners = cv2.boxPoints(rectangle)
        outline = contour[:, 0] if settings.det_db_score_mode == "slow" else corners
        if _mean_inside(chances, outline) >= settings.det_db_box_thresh:
            yield corners


def _mean_inside(chances: np.ndarray, outline: np.ndarray) -> float:
    left, top = (max(math.floor(low), 0) for low in outline.min(axis=0).tolist())
    right, bottom = (math.ceil(high) + 1 for high in outline.max(axis=0).tolist())
    area = chances[top:bottom, left:right]
    inside = np.zeros(area.shape, np.uint8)
    cv2.fillPoly(inside, [(outline - (left, top)).astype(np.int32)], (1,))
    return cv2.mean(area, inside)[0]


def _grown(corners: np.ndarray, ratio: float) -> cv2.typing.RotatedRect:
    """Each edge moves outwards. The roundings are those of the polygon clipper in PaddleOCR."""
    points = corners.tolist()
    one, other = math.dist(points[0], points[1]), math.dist(points[1], points[2])
    distance = ratio * one * other / (2 * (one + other))
    whole = [(int(x), int(y)) for x, y in points]
    ends = []
    for start, end in zip(whole, whole[1:] + whole[:1], strict=True):  # They run clockwise.
        reach = distance / (math.dist(start, end) or 1)
        across, down = (end[1] - start[1]) * reach, (start[0] - end[0]) * reach
        ends += [(round(x + across), round(y + down)) for x, y in (start, end)]
    return cv2.minAreaRect(np.array(ends, np.int32))


def _clockwise(quad: np.ndarray) -> list[list[float]]:
    first, *middle, last = sorted(quad.tolist(), key=sum)
    second, fourth = sorted(middle, key=lambda point: point[1] - point[0])
    return [first, second, last, fourth]


def in_reading_order(boxes: list[Box]) -> list[Box]:
    """Top to bottom, and left to right among those that start at nearly one height."""
    ordered: list[Box] = []
    for box in sorted(boxes, key=lambda box: (box[1], box[0])):
        place = len(ordered)
        while place and box[1] - ordered[place - 1][1] < _SAME_ROW:
            if ordered[place - 1][0] <= box[0]:
                break
            place -= 1
        ordered.insert(place, box)
    return ordered


def crop_line(page: np.ndarray, box: Box, interpolation: int = cv2.INTER_CUBIC) -> np.ndarray:
    """The line, made level. It may be a view of the page."""
    corners = list(zip(box[::2], box[1::2], strict=True))
    (left, top), _, (right, bottom), _ = corners
    if corners[1::2] == [(right, top), (left, bottom)]:
        crop = page[top:bottom, left:right]  # The warp would give just these pixels.
    else:
        crop = _warped(page, corners, interpolation)
    return np.rot90(crop) if crop.shape[0] >= _STANDING * crop.shape[1] else crop


def _warped(page: np.ndarray, corners: list[tuple[int, int]], interpolation: int) -> np.ndarray:
    first, second, third, fourth = corners
    width = int(max(math.dist(first, second), math.dist(third, fourth)))
    height = int(max(math.dist(first, fourth), math.dist(second, third)))
    # OpenCV copies a page that is not contiguous, and refuses a very large one.
    quad = np.array(corners)
    (left, top), (right, bottom) = (quad.min(axis=0) - 2).clip(0), quad.max(axis=0) + 3
    level = np.array([[0, 0], [width, 0], [width, height], [0, height]], np.float32)
    matrix = cv2.getPerspectiveTransform((quad - (left, top)).astype(np.float32), level)
    return cv2.warpPerspective(
        page[top:bottom, left:right],
        matrix,
        (width, height),
        flags=interpolation,
        borderMode=cv2.BORDER_REPLICATE,
    )
