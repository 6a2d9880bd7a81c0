"""A constant-velocity Kalman filter on a box's centre, width and height, for many at once.

ByteTrack's follows the aspect ratio, which it holds nearly fixed, so a person who is partly hidden
drags it off. Following the width is BoT-SORT's cure (Aharon and others, 2022).

The four values never mix, so each has a covariance of three numbers, and nothing is inverted.
A state is [20, tracks]: four rows each of the value, its speed, and those three.
"""

from __future__ import annotations

import numpy as np

ROWS = 20
_VALUE, _SPEED, _VALUE_VAR, _COVAR, _SPEED_VAR = (slice(n, n + 4) for n in range(0, ROWS, 4))
_SIZE, _GROWTH = slice(2, 4), slice(6, 8)
_SIDE_OF_EACH = np.array([2, 3, 2, 3])
# Variances in one frame, for each squared pixel of a side. A measurement's is the first.
_DRIFT, _SPEED_DRIFT = (1 / 20) ** 2, (1 / 160) ** 2


def begin(state: np.ndarray, boxes: np.ndarray) -> None:
    """Fill a state of zeros. Boxes are [4, tracks] here and below: x1, y1, x2, y2."""
    state[_VALUE] = _values(boxes)
    scale = state[_SIDE_OF_EACH] ** 2
    state[_VALUE_VAR], state[_SPEED_VAR] = 4 * _DRIFT * scale, 100 * _SPEED_DRIFT * scale


def predict(state: np.ndarray, frames: float, is_seen: np.ndarray) -> np.ndarray:
    """Move on by so many ``frames``, and give the boxes there. A lost track keeps its size."""
    state[_GROWTH] *= is_seen
    scale, spread = state[_SIDE_OF_EACH] ** 2, frames * state[_SPEED_VAR]
    state[_VALUE_VAR] += frames * (2 * state[_COVAR] + spread + _DRIFT * scale)
    state[_COVAR] += spread
    state[_SPEED_VAR] += frames * _SPEED_DRIFT * scale
    state[_VALUE] += frames * state[_SPEED]
    half = np.abs(state[_SIZE]) / 2
    return np.concatenate([state[:2] - half, state[:2] + half])


def correct(state: np.ndarray, boxes: np.ndarray) -> None:
    total = state[_VALUE_VAR] + _DRIFT * state[_SIDE_OF_EACH] ** 2
    gain, speed_gain = state[_VALUE_VAR] / total, state[_COVAR] / total
    surprise = _values(boxes) - state[_VALUE]
    state[_VALUE] += gain * surprise
    state[_SPEED] += speed_gain * surprise
    state[_SPEED_VAR] -= speed_gain * state[_COVAR]
    kept = 1 - gain
    state[_COVAR] *= kept
    state[_VALUE_VAR] *= kept


def _values(boxes: np.ndarray) -> np.ndarray:
    return np.concatenate([(boxes[:2] + boxes[2:]) / 2, boxes[2:] - boxes[:2]])
