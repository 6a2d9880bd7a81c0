"""Calibration and rounding, against plain NumPy."""

import numpy as np
import onnx_ir as ir
import pytest
from support.graphs import noise, parse, run

from deployrt.quantize.calibration import Activation, Patches
from deployrt.quantize.rounding import round_layer


def conv(groups, **weights):
    node = f"y = Conv<group={groups}, pads=[1,1,1,1]>(x, w, b)"
    return parse(f"(float[1,8,32,32] x) => (float[1,6,32,32] y) {{{node}}}", **weights)


def picture(seed):
    """Neighbours go together, and channels differ tenfold, as in a real network."""
    smooth = noise(8, 8, 8, seed=seed).repeat(4, 1).repeat(4, 2) + 0.1 * noise(8, 32, 32, seed=seed)
    return np.abs(smooth) * np.geomspace(1, 10, 8, dtype=np.float32)[:, None, None]


@pytest.mark.parametrize("groups", [1, 2])
def test_rounded_weights_are_whole_steps_and_beat_the_nearest_ones(groups):
    weights, bias = noise(6, 8 // groups, 3, 3), noise(6)
    (node,) = ir.from_proto(conv(groups, w=weights, b=bias)).graph
    reads, rng = Activation(), np.random.default_rng(0)
    patches = Patches(node, reads)
    for seed in range(10):
        reads.add(picture(seed), 200, rng)
        patches.add(picture(seed), 1000, rng)
    layer = round_layer(node, patches)

    steps = np.abs(layer.weights).max((1, 2, 3), keepdims=True) / 64
    np.testing.assert_allclose(layer.weights / steps, np.rint(layer.weights / steps), atol=1e-4)
    gains = layer.gains.reshape(groups, 1, -1, 1, 1)
    lowered = (weights.reshape(groups, -1, *weights.shape[1:]) / gains).reshape(weights.shape)
    nearest = np.rint(lowered / steps) * steps
    unseen = picture(99)[None]
    (expected,) = run(conv(groups, w=weights, b=bias), {"x": unseen})
    ours, plain = (
        np.mean((run(conv(groups, w=w, b=b), {"x": unseen * layer.gains})[0] - expected) ** 2)
        for w, b in ((layer.weights, layer.bias), (nearest, bias))
    )
    assert ours < 0.5 * plain and layer.gains.max() > 2
