"""Rounding a layer's weights so that its results, rather than each weight, change least.

Weights are rounded one after another, and those still to come make up for each error as far as
their inputs go with its input (Frantar et al., GPTQ, 2022). The bias takes the mean that is left.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from deployrt.graph.editing import constant, input_at
from deployrt.quantize.calibration import Patches

# Seven bits: without VNNI, a processor adds pairs of products in 16 bits, and eight would overflow.
_LEVELS = 64
_DAMPING = 0.01  # Of the mean variance, as calibration has seen only so much.


class RoundedLayer(NamedTuple):
    gains: np.ndarray  # Its input is multiplied by these, [1, C, 1, 1], and then rounded.
    step: np.float32  # Of that input.
    weights: np.ndarray  # Whole steps of each filter's largest over 64.
    bias: np.ndarray


def round_layer(node: ir.Node, patches: Patches) -> RoundedLayer:
    weights, bias, reads = constant(node.inputs[1]), constant(input_at(node, 2)), patches.reads
    assert weights is not None
    groups, blocks, block = patches.shape

    def for_each_input(by_channel: np.ndarray) -> np.ndarray:
        return by_channel.repeat(weights[0, 0].size).reshape(patches.shape).astype(np.float64)

    gains = for_each_input(reads.gains)
    means = patches.sums / patches.count * gains
    covariance = patches.products / patches.count * _outer(gains) - _outer(means)
    # [groups, blocks, filters, block]
    real = weights.reshape(groups, -1, blocks, block).swapaxes(1, 2) / gains[:, :, None]
    rounded = _compensated(real, covariance, noise=float(reads.step) ** 2 / 12)
    shift = real @ means[..., None] - rounded @ (means + for_each_input(reads.drift))[..., None]
    return RoundedLayer(
        reads.gains.reshape(1, -1, 1, 1),
        reads.step,
        rounded.swapaxes(1, 2).reshape(weights.shape).astype(np.float32),
        (shift.sum(1).ravel() + (0 if bias is None else bias)).astype(np.float32),
    )


def _outer(values: np.ndarray) -> np.ndarray:
    return values[..., :, None] * values[..., None, :]


def _compensated(real: np.ndarray, covariance: np.ndarray, noise: float) -> np.ndarray:
    block = real.shape[-1]
    largest = np.abs(real).max((1, 3), keepdims=True)
    steps = np.maximum(largest[..., 0], 1e-20) / _LEVELS
    # The largest stays, so that the quantiser finds these steps again.
    is_largest = np.abs(real) == largest
    damping = _DAMPING * np.abs(np.einsum("gbii->gb", covariance)) / block + noise
    steadied = covariance + np.eye(block) * damping[..., None, None]
    lower = np.linalg.cholesky(np.linalg.inv(steadied))
    rounded, errors = np.empty_like(real), np.zeros_like(real)
    for at in range(block):
        wanted = real[..., at] - (errors[..., :at] @ lower[..., at, :at, None])[..., 0]
        nearest = np.clip(np.rint(wanted / steps), -_LEVELS, _LEVELS) * steps
        rounded[..., at] = np.where(is_largest[..., at], real[..., at], nearest)
        errors[..., at] = (wanted - rounded[..., at]) / lower[..., at, at, None]
    return rounded
