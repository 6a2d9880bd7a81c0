"""Where a picture's tiles lie."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from deployrt.errors import InputError, OptionError
from deployrt.ops.image import values
from deployrt.ops.image.plan import Size

USUAL_OVERLAP = 0.2
LEAST_OVERLAP, MOST_OVERLAP = 0.05, 0.75  # Pieces are matched by what two tiles both show.
LEAST_SIDE = 32
MOST_TILES = 20_000


@dataclass(frozen=True)
class Grid:
    tile: Size
    overlap: float  # The least share of a side that neighbours have in common.

    @classmethod
    def of(cls, tile: Any, overlap: Any = None) -> Grid:
        """From a user's values."""
        if tile is None:
            raise OptionError("tile_overlap= has no effect alone. Pass tile=640 as well.")
        size = values.size("tile", tile)
        if min(size) < LEAST_SIDE:
            raise OptionError(f"tile= is in pixels, at least {LEAST_SIDE} a side, not {tile!r}")
        overlap = USUAL_OVERLAP if overlap is None else overlap
        if not isinstance(overlap, Real) or not LEAST_OVERLAP <= float(overlap) <= MOST_OVERLAP:
            raise OptionError(
                f"tile_overlap= is a share of a tile's side, from {LEAST_OVERLAP} to "
                f"{MOST_OVERLAP}, not {overlap!r:.60}"
            )
        return cls(size, float(overlap))

    def describe(self) -> dict[str, Any]:
        return {"tile": list(self.tile), "tile_overlap": self.overlap}

    def windows(self, size: Size) -> np.ndarray:
        """``[N, 4]`` of left, top, right and bottom: the tiles row by row, and last the whole
        picture, in which the largest objects fit. A picture that fits one tile is only that."""
        height, width = size
        rows, columns = map(self._spans, size, self.tile)
        if (count := len(rows) * len(columns)) > MOST_TILES:
            raise InputError(
                f"The image of {width} x {height} pixels makes {count:,} tiles, and the limit is "
                f"{MOST_TILES:,}. Pass a larger tile= or a smaller tile_overlap=."
            )
        tiles = [(left, top, right, bottom) for top, bottom in rows for left, right in columns]
        return np.array(tiles + [(0, 0, width, height)] * (count > 1))

    def _spans(self, length: int, side: int) -> list[tuple[int, int]]:
        """The last moves back inside, so that all are of one size and share batches."""
        last = max(length - side, 0)
        starts = [*range(0, last, side - round(side * self.overlap)), last]
        return [(start, min(start + side, length)) for start in starts]
