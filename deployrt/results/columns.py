"""The parallel columns of a detector's result: arrays, shown as lists when somebody asks."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from deployrt.errors import InputError
from deployrt.results.common import ResultBase
from deployrt.results.masks import InstanceMasks, Mask

C = TypeVar("C", bound="Columns")

# The row shape and type of each column, and the row in words.
COLUMNS: dict[str, tuple[tuple[int, ...], type, str]] = {
    "boxes": ((4,), np.float32, "four numbers"),
    "scores": ((), np.float32, "one number"),
    "label_ids": ((), np.int32, "one number"),
    "rotated_boxes": ((8,), np.float32, "eight numbers"),
    "keypoints": ((0, 3), np.float32, "x, y and a score for each joint"),
    "track_ids": ((), np.int64, "one number"),
}
ALWAYS = ("boxes", "scores", "label_ids")
_EMPTY: dict[str, np.ndarray] = {
    name: np.empty((0, *row), kind) for name, (row, kind, _) in COLUMNS.items()
}


def _as_list(name: str) -> Any:
    # Made on first use: a frame that nobody reads as lists pays nothing for them.
    return cached_property(lambda self: self._arrays.get(name, _EMPTY[name]).tolist())


class Columns(ResultBase):
    """A list, once it is read or set, outranks the array that it was made from."""

    contain_masks: bool = False
    names: Sequence[str] = ()  # The model's class names, by label id.

    boxes: list[list[float]] = _as_list("boxes")
    scores: list[float] = _as_list("scores")
    label_ids: list[int] = _as_list("label_ids")
    rotated_boxes: list[list[float]] = _as_list("rotated_boxes")
    track_ids: list[int] = _as_list("track_ids")

    _arrays: dict[str, np.ndarray]
    _masks: InstanceMasks | None = None

    def __init__(self) -> None:
        self._arrays = {name: _EMPTY[name] for name in ALWAYS}

    @classmethod
    def from_arrays(
        cls: type[C],
        boxes: np.ndarray,
        scores: np.ndarray,
        label_ids: np.ndarray,
        names: Sequence[str] = (),
    ) -> C:
        """Wrap float32 [K, 4], float32 [K] and int32 [K] arrays, without a copy or a check."""
        result = cls.__new__(cls)
        result._arrays = {"boxes": boxes, "scores": scores, "label_ids": label_ids}
        result.names = names
        return result

    @classmethod
    def from_rotated(
        cls: type[C],
        corners: np.ndarray,
        scores: np.ndarray,
        label_ids: np.ndarray,
        names: Sequence[str] = (),
    ) -> C:
        """From float32 [K, 8] or [K, 4, 2] corners. ``boxes`` are the upright ones around them."""
        corners = corners.reshape(len(corners), 8)
        result = cls.from_arrays(enclosing(corners), scores, label_ids, names)
        return result.attach(rotated_boxes=corners)

    def attach(
        self: C,
        *,
        masks: InstanceMasks | None = None,
        keypoints: np.ndarray | None = None,
        rotated_boxes: np.ndarray | None = None,
        track_ids: np.ndarray | None = None,
    ) -> C:
        """Add columns to this result, without a copy or a check, and return it."""
        if masks is not None:
            self._masks, self.contain_masks = masks, True
            vars(self).pop("masks", None)
        given = {"keypoints": keypoints, "rotated_boxes": rotated_boxes, "track_ids": track_ids}
        for name, column in given.items():
            if column is not None:
                self._arrays = self._arrays | {name: column}
                vars(self).pop(name, None)
        return self

    @cached_property
    def masks(self) -> list[Mask]:
        return [] if self._masks is None else self._masks.boxed(self.boxes_array)

    @property
    def instance_masks(self) -> InstanceMasks | None:
        """The masks as arrays, with what reaches beyond their boxes. None if there are none."""
        if not self._masks_edited():
            return self._masks
        size = None if self._masks is None else self._masks.size
        self._checked_length()
        return InstanceMasks.from_boxed(self.masks, self._bounds(), size) if self.masks else None

    @property
    def boxes_array(self) -> np.ndarray:
        """Read-only float32 [K, 4]."""
        return self._array("boxes")

    @property
    def scores_array(self) -> np.ndarray:
        """Read-only float32 [K]."""
        return self._array("scores")

    @property
    def label_ids_array(self) -> np.ndarray:
        """Read-only int32 [K]."""
        return self._array("label_ids")

    @property
    def rotated_boxes_array(self) -> np.ndarray:
        """Read-only float32 [K, 8]: x and y of four corners in turn. No rows if there are none."""
        return self._array("rotated_boxes")

    @property
    def keypoints_array(self) -> np.ndarray:
        """Read-only float32 [K, J, 3]: x, y and score. No rows if there are none."""
        return self._array("keypoints")

    @property
    def track_ids_array(self) -> np.ndarray:
        """Read-only int64 [K], negative for no track. No rows if nothing tracked the result."""
        return self._array("track_ids")

    def __len__(self) -> int:
        return len(vars(self).get("scores", self._arrays["scores"]))

    def __bool__(self) -> bool:
        return True

    def __eq__(self, other: object) -> bool:
        """Whether the detections are the same. Names and sources are not compared."""
        if not isinstance(other, Columns):
            return NotImplemented
        pairs = ((self._array(name), other._array(name)) for name in COLUMNS)
        return (
            all(np.array_equal(*pair) or not any(map(len, pair)) for pair in pairs)
            and self.contain_masks == other.contain_masks
            and (
                self.masks == other.masks
                if self._masks_edited() or other._masks_edited()
                else (self._masks or None) == (other._masks or None)
            )
        )

    def _take(self: C, rows: np.ndarray) -> C:
        """A new result with these rows. The caller has checked the lengths."""
        part = type(self).__new__(type(self))
        part._arrays = {
            name: column[rows] if len(column) else column for name, column in self._held().items()
        }
        part.names = self.names
        if self.contain_masks:
            part.contain_masks = True
        if self._masks_edited():
            part.masks = [self.masks[row] for row in rows] if self.masks else []
        elif self._masks is not None:
            part._masks = self._masks.take(rows)
        return self._from_same_image(part)

    def _held(self) -> dict[str, np.ndarray]:
        """The columns that this result has."""
        return {name: self._array(name) for name in COLUMNS if self._has(name)}

    def _has(self, name: str) -> bool:
        if name in ALWAYS or name not in vars(self) or name == "keypoints":
            return name in self._arrays
        return bool(len(vars(self)[name])) or (name in self._arrays and not len(self))

    def _only_fresh_boxes(self) -> bool:
        """Whether there are just a model's three arrays, which is the case to be quick in."""
        return len(self._arrays) == len(ALWAYS) and vars(self).keys().isdisjoint(_BEYOND_BOXES)

    def _masks_edited(self) -> bool:
        if "masks" not in vars(self):
            return False
        if self._masks is None or len(self._masks) != len(self.boxes_array):
            return bool(self.masks) or self._masks is not None
        return self.masks != self._masks.boxed(self.boxes_array)

    def _bounds(self) -> np.ndarray:
        """``boxes``, or where a program gave only rotated ones, the upright ones around those."""
        boxes = self.boxes_array
        return boxes if len(boxes) else enclosing(self.rotated_boxes_array)

    def _array(self, name: str) -> np.ndarray:
        # Read-only, since a write would be lost once the list exists.
        if name in vars(self) and name != "keypoints":
            row, kind, each = COLUMNS[name]
            values = vars(self)[name]
            try:
                array: np.ndarray = np.array(values, kind).reshape(len(values), *row)
            except (TypeError, ValueError) as error:
                raise InputError(f"The result's {name} must hold {each} a row: {error}") from error
        else:
            array = self._arrays.get(name, _EMPTY[name]).view()
        array.flags.writeable = False
        return array

    def _checked_length(self) -> int:
        columns: dict[str, Any] = {"masks": self._masks or (), **self._arrays}
        columns |= {name: vars(self)[name] for name in vars(self).keys() & _LISTS}
        needed = ALWAYS[1:] if len(columns.get("rotated_boxes", ())) else ALWAYS
        lengths = {name: len(one) for name, one in columns.items() if name in needed or len(one)}
        if len(set(lengths.values())) > 1:
            raise InputError(f"The result's lists differ in length: {lengths}")
        return len(self)


_LISTS = frozenset({*COLUMNS, "masks"} - {"keypoints"})
_BEYOND_BOXES = _LISTS | {"_masks"}


def enclosing(corners: np.ndarray) -> np.ndarray:
    """[K, 4] upright boxes around [K, 8] corners."""
    points = corners.reshape(len(corners), 4, 2).swapaxes(0, 1).copy()  # Quicker to reduce.
    return np.concatenate([np.minimum.reduce(points), np.maximum.reduce(points)], axis=1)
