"""Wide 3 x 3 convolutions by Winograd's F(4x4, 3x3), which needs a quarter of the products.

The rewrite is made on OpenVINO's own graph, as the weights grow fourfold and an ONNX graph is
copied three times on its way in.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from deployrt.backends.openvino.layout import TO_LAST, replace_with_channels_last
from deployrt.extras import require

_TILE, _WINDOW = 4, 6
_POINTS = (0, 1, -1, 0.5, -2)  # And infinity. These round less than the usual 2 and -2.
_MIN_TILES = 25  # With fewer, reading the larger weights takes as long as the products saved.
_MIN_WIDTH = 35  # Of in * out / (in + out) channels. Below it the transforms cost the gain.
_MIN_PRODUCTS_PER_THREAD = 5e7  # Threads wait for each other at each of its eight steps.
_REPACK_FROM_TILES = 64
_EXTRA_MEMORY = 1.75  # At most, in multiples of the network's weights.


def rewrite_convolutions(network: Any, threads: int) -> int:
    """Change an ``openvino.Model`` in place. Returns the number of layers rewritten."""
    nodes = network.get_ordered_ops()
    constants = (node for node in nodes if node.get_type_name() == "Constant")
    allowance = _EXTRA_MEMORY * sum(node.get_byte_size() for node in constants)
    convolutions = [node for node in nodes if _gains(node, threads)]
    convolutions.sort(key=_tiles, reverse=True)  # The most gain for each byte first.
    del nodes  # So that each replaced layer frees its weights.
    count = 0
    while convolutions:
        node = convolutions.pop(0)
        # OpenVINO keeps a repacked copy of a convolution's weights, and of a product's right side.
        repack = _tiles(node) >= _REPACK_FROM_TILES
        extra = _weights(node).nbytes * (4 * (1 + repack) - 2)
        if extra <= allowance:
            replace_with_channels_last(network, node, _winograd(node, repack))
            allowance, count = allowance - extra, count + 1
    return count


def _weights(convolution: Any) -> np.ndarray:
    weights: np.ndarray = convolution.input_value(1).get_node().data
    return weights


def _tiles(convolution: Any) -> int:
    batch, _, height, width = convolution.get_input_shape(0)
    return int(batch * math.ceil(height / _TILE) * math.ceil(width / _TILE))


def _gains(node: Any, threads: int) -> bool:
    if (
        node.get_type_name() != "Convolution"
        or node.input_value(1).get_node().get_type_name() != "Constant"
        or node.get_input_partial_shape(0).is_dynamic
    ):
        return False
    weights, attributes = _weights(node), node.get_attributes()
    outputs, inputs, *kernel = weights.shape
    return (
        weights.dtype == np.float32
        and kernel == [3, 3]
        and all(attributes[n] == [1, 1] for n in ("strides", "dilations", "pads_begin", "pads_end"))
        and inputs * outputs >= _MIN_WIDTH * (inputs + outputs)
        and _tiles(node) >= _MIN_TILES
        and _tiles(node) * _TILE**2 * weights.size >= _MIN_PRODUCTS_PER_THREAD * threads
    )


def _transforms() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For a flattened window, kernel and tile: Toom-Cook's evaluation and interpolation."""

    def evaluation(terms: int) -> np.ndarray:
        return np.vstack([np.vander(_POINTS, terms, increasing=True), np.eye(terms)[-1]])

    window, kernel, tile = np.linalg.inv(evaluation(_WINDOW)).T, evaluation(3), evaluation(_TILE).T
    return np.kron(window, window), np.kron(kernel, kernel), np.kron(tile, tile)


def _window_pixels(batch: int, height: int, width: int) -> np.ndarray:
    """Pixel numbers, [6, 6, batch, tile rows, tile columns]. One past the last is padding."""
    count = batch * height * width
    padding = [(0, 0), *((1, 1 + -side % _TILE) for side in (height, width))]
    numbers = np.pad(np.arange(count).reshape(batch, height, width), padding, constant_values=count)
    windows = np.lib.stride_tricks.sliding_window_view(numbers, (_WINDOW, _WINDOW), (1, 2))
    return windows[:, ::_TILE, ::_TILE].transpose(3, 4, 0, 1, 2)


def _winograd(convolution: Any, repack: bool) -> Any:
    """The convolution's result, with the channels last."""
    op = require("openvino.opset13", None)

    def floats(array: np.ndarray) -> Any:
        return op.constant(np.ascontiguousarray(array, np.float32))

    def reshape(value: Any, *shape: int) -> Any:
        return op.reshape(value, np.array(shape), False)

    def product(left: Any, right: Any) -> Any:
        return op.matmul(left, right, False, False)

    batch, inputs, height, width = convolution.get_input_shape(0)
    weights, terms = _weights(convolution), _WINDOW**2
    outputs, pixels = len(weights), _window_pixels(batch, height, width)
    rows, columns = pixels.shape[3:]
    of_window, of_kernel, of_tile = _transforms()
    spread = of_kernel.astype(np.float32) @ weights.reshape(-1, 9).T
    kernels = floats(spread.reshape(terms, outputs, inputs))

    x = reshape(op.transpose(convolution.input_value(0), np.array(TO_LAST)), -1, inputs)
    x = op.concat([x, floats(np.zeros((1, inputs)))], 0)
    x = op.gather(x, pixels.ravel().astype(np.int32), 0)
    x = reshape(product(floats(of_window), reshape(x, terms, -1)), terms, -1, inputs)
    if repack:
        y, sizes, order = op.matmul(x, kernels, False, True), (-1, columns, outputs), (2, 3, 4)
    else:
        y, sizes, order = op.matmul(kernels, x, False, True), (outputs, -1, columns), (3, 4, 2)
    y = reshape(product(floats(of_tile), reshape(y, terms, -1)), _TILE, _TILE, *sizes)
    y = op.transpose(y, [order[0], 0, order[1], 1, order[2]])
    y = reshape(y, batch, rows * _TILE, columns * _TILE, outputs)
    if height % _TILE or width % _TILE:
        y = op.slice(y, [0, 0], [height, width], [1, 1], [1, 2])
    return y
