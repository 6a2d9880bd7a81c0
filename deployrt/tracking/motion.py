"""A constant-velocity Kalman filter on a box's centre, width and height, for many at once.

ByteTrack's follows the aspect ratio, which it holds nearly fixed, so a person who is partly hidden
drags it off. Following the width is BoT-SORT's cure (Aharon and others, 2022).

The four values never mix, so each has a covariance of three numbers, and nothing is inverted.
A state is C-contiguous [24, tracks]: four rows each of the value, its speed, those three, and the
squared side that the noise grows with. A NumPy call costs more than its sums, so there are few.
"""

from __future__ import annotations

import numpy as np

ROWS = 24
_VALUE, _SPEED, _VALUE_VAR, _COVAR, _SPEED_VAR, _SCALE = (
    slice(n, n + 4) for n in range(0, ROWS, 4)
)
_GROWTH = slice(6, 8)
_SIDE_OF_EACH = np.array([2, 3, 2, 3])
# Variances in one frame, for each squared pixel of a side. A measurement's is the first.
_DRIFT, _SPEED_DRIFT = (1 / 20) ** 2, (1 / 160) ** 2
_TO_VALUES = np.array([[0.5, 0, 0.5, 0], [0, 0.5, 0, 0.5], [-1, 0, 1, 0], [0, -1, 0, 1]])
_TO_CORNERS = np.array([[1, 0, -0.5, 0], [0, 1, 0, -0.5], [1, 0, 0.5, 0], [0, 1, 0, 0.5]])


def begin(state: np.ndarray, boxes: np.ndarray) -> None:
    """Fill a state of zeros. Boxes are [4, tracks] here and below: x1, y1, x2, y2."""
    state[_VALUE] = _TO_VALUES.dot(boxes)
    scale = _rescale(state)
    state[_VALUE_VAR], state[_SPEED_VAR] = 4 * _DRIFT * scale, 100 * _SPEED_DRIFT * scale


def predict(state: np.ndarray, frames: float, is_seen: np.ndarray) -> np.ndarray:
    """Move on by so many ``frames``, and give the boxes there. A lost track keeps its size."""
    growth, groups = state[_GROWTH], state.reshape(6, -1)
    growth *= is_seen
    _rescale(state)
    groups[:5] = np.dot(
        [
            (1.0, frames, 0.0, 0.0, 0.0, 0.0),
            (0.0, 1.0, 0.0, 0.0, 0.0, 0.0),
            (0.0, 0.0, 1.0, 2 * frames, frames * frames, frames * _DRIFT),
            (0.0, 0.0, 0.0, 1.0, frames, 0.0),
            (0.0, 0.0, 0.0, 0.0, 1.0, frames * _SPEED_DRIFT),
        ],
        groups,
    )
    np.abs(size := state[2:4], out=size)
    return _TO_CORNERS.dot(state[_VALUE])


def correct(state: np.ndarray, boxes: np.ndarray, is_found: np.ndarray) -> None:
    """The boxes of the tracks that are not found may be any."""
    value, speed, value_var, covar, speed_var, _ = state.reshape(6, 4, -1)
    weight = is_found / (value_var + _DRIFT * _rescale(state))
    gain, speed_gain = value_var * weight, covar * weight
    surprise = _TO_VALUES.dot(boxes) - value
    value += gain * surprise
    speed += speed_gain * surprise
    speed_var -= speed_gain * covar
    covar -= gain * covar
    value_var -= gain * value_var


def _rescale(state: np.ndarray) -> np.ndarray:
    return np.square(state.take(_SIDE_OF_EACH, 0), out=state[_SCALE])
