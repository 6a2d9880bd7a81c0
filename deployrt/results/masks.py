"""Instance masks, each held as the part of the image that it covers."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from deployrt.errors import InputError
from deployrt.results.run_lengths import coco_rle

_FAR = 2**24  # Corners are clipped to this.

Window = Sequence[int]  # Left, top, right and bottom in the image's pixels, ends excluded.


@dataclass
class Mask:
    """An instance mask, cropped to its box: flat ``data`` of ``shape`` [height, width]."""

    data: list[int] = field(default_factory=list)
    shape: list[int] = field(default_factory=list)

    def __str__(self) -> str:
        return f"Mask({','.join(map(str, self.shape))})"


class InstanceMasks:
    """A mask for each detection of an image of ``size`` (height, width).

    ``crops`` are 2-D arrays of bool, or of uint8 that is not 0 inside; the sequence may make them
    on demand. ``origins`` [K, 2] holds the x and y of their top left corners. What passes the
    image's edge is ignored. ``inside`` is the value that FastDeploy's ``Mask.data`` gives.
    """

    def __init__(
        self, crops: Sequence[np.ndarray], origins: Any, size: tuple[int, int], inside: int = 1
    ) -> None:
        self.crops, self.size, self.inside = crops, size, inside
        self.origins = np.asarray(origins, np.int64).reshape(len(crops), 2)

    @classmethod
    def from_placed(cls, crops: Any, size: tuple[int, int], inside: int = 1) -> InstanceMasks:
        """From crops that have ``origins`` of their own, which are not read until needed."""
        masks = cls.__new__(cls)
        masks.crops, masks.size, masks.inside = crops, size, inside
        return masks

    @cached_property
    def origins(self) -> np.ndarray:
        return self.crops.origins.astype(np.int64)  # type: ignore[attr-defined]

    @classmethod
    def from_full(
        cls, masks: Iterable[np.ndarray], size: tuple[int, int], inside: int = 1
    ) -> InstanceMasks:
        """From bool masks that start at the image's corner. Only each one's extent is kept."""
        parts = [_trimmed(mask[: size[0], : size[1]], 0, 0) for mask in masks]
        return cls([part[0].copy() for part in parts], [part[1:] for part in parts], size, inside)

    @classmethod
    def from_boxed(
        cls, masks: Sequence[Mask], boxes: np.ndarray, size: tuple[int, int] | None
    ) -> InstanceMasks:
        """From FastDeploy's masks, each stretched over its box."""
        windows = rounded_windows(boxes)
        height, width = size or windows[:, :1:-1].max(axis=0, initial=0).tolist()
        visible = windows.clip(0, [width, height] * 2)
        crops = [_stretched(*one) for one in zip(masks, windows, visible, strict=True)]
        return cls(crops, visible[:, :2], (height, width))

    def __len__(self) -> int:
        return len(self.crops)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (list(self.crops), self.origins, self.size, self.inside)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, InstanceMasks):
            return NotImplemented
        return len(self) == len(other) and all(
            ours[1:] == theirs[1:] and np.array_equal(ours[0], theirs[0])
            for ours, theirs in zip(self.extents(), other.extents(), strict=True)
        )

    def take(self, rows: np.ndarray) -> InstanceMasks:
        crops = [self.crops[row] for row in rows.tolist()]
        return InstanceMasks(crops, self.origins[rows], self.size, self.inside)

    def window(self, row: int, window: Window) -> np.ndarray:
        """bool: one mask within a rectangle, which may pass the image's edge."""
        left, top, right, bottom = window
        pixels = np.zeros((max(bottom - top, 0), max(right - left, 0)), bool)
        crop, x, y = self.visible(row, window)
        pixels[y - top : y - top + crop.shape[0], x - left : x - left + crop.shape[1]] = crop
        return pixels

    def visible(self, row: int, window: Window = (0, 0, _FAR, _FAR)) -> tuple[np.ndarray, int, int]:
        """The part of a crop that is in the image and the window, with its x and y."""
        crop, (x, y) = self.crops[row], self.origins[row].tolist()
        left, top = max(x, window[0], 0), max(y, window[1], 0)
        right = max(min(window[2], self.size[1]), left)
        bottom = max(min(window[3], self.size[0]), top)
        return crop[top - y : bottom - y, left - x : right - x], left, top

    def extents(self) -> Iterator[tuple[np.ndarray, int, int]]:
        """Each mask as the smallest bool crop that holds it, with its x and y."""
        return (_trimmed(*self.visible(row)) for row in range(len(self)))

    def full(self) -> np.ndarray:
        """bool [K, height, width]."""
        pixels = np.zeros((len(self), *self.size), bool)
        for row, mask in enumerate(pixels):
            crop, x, y = self.visible(row)
            mask[y : y + crop.shape[0], x : x + crop.shape[1]] = crop
        return pixels

    def boxed(self, boxes: np.ndarray) -> list[Mask]:
        """FastDeploy's masks: each cropped to its rounded box."""
        crops = (self.window(*one) for one in enumerate(rounded_windows(boxes).tolist()))
        return [
            Mask((crop * np.uint8(self.inside)).ravel().tolist(), [*crop.shape]) for crop in crops
        ]

    def run_lengths(self) -> list[dict[str, Any]]:
        """Each mask as COCO's ``size`` and compressed ``counts``."""
        return [coco_rle(*self.visible(row), self.size) for row in range(len(self))]

    def areas(self) -> list[int]:
        """In pixels."""
        return [int(np.count_nonzero(self.visible(row)[0])) for row in range(len(self))]

    def polygons(self) -> list[list[np.ndarray]]:
        """The outline of each piece of each mask, as int32 [N, 2] of x and y, the largest first.
        They run through the outermost pixels, and leave out holes."""
        import cv2

        def outlines(crop: np.ndarray, x: int, y: int) -> list[np.ndarray]:
            if not crop.size:
                return []
            how = cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
            found, _ = cv2.findContours(crop.view(np.uint8), *how, offset=(x, y))
            return [one[:, 0] for one in sorted(found, key=cv2.contourArea, reverse=True)]

        return [outlines(*extent) for extent in self.extents()]


def rounded_windows(boxes: np.ndarray) -> np.ndarray:
    """int64 [K, 4]. A box that is no number, or is turned inside out, gives an empty window."""
    windows = np.rint(np.nan_to_num(boxes).clip(-_FAR, _FAR)).astype(np.int64)
    windows[:, 2:] = np.maximum(windows[:, 2:], windows[:, :2])
    return windows


def _trimmed(crop: np.ndarray, x: int, y: int) -> tuple[np.ndarray, int, int]:
    rows, columns = np.flatnonzero(crop.any(axis=1)), np.flatnonzero(crop.any(axis=0))
    if not len(rows):
        return np.zeros((0, 0), bool), 0, 0
    part = crop[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    return part.astype(bool, copy=False), x + int(columns[0]), y + int(rows[0])


def _stretched(mask: Mask, box: np.ndarray, visible: np.ndarray) -> np.ndarray:
    try:
        height, width = mask.shape
        pixels = np.reshape(mask.data, (height, width)) != 0
    except (AttributeError, TypeError, ValueError) as error:
        raise InputError(f"A mask needs data that fills its [height, width]: {error}") from error
    if not pixels.size:
        return pixels
    rows, columns = (
        (np.arange(visible[axis], visible[axis + 2]) - box[axis])
        * side
        // max(box[axis + 2] - box[axis], 1)
        for axis, side in ((1, height), (0, width))
    )
    return pixels[np.ix_(rows, columns)]
