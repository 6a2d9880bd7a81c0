"""YOLOv5 as an ONNX graph. Widths and depths are whatever the weights have."""

from __future__ import annotations

from itertools import count, takewhile
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from deployrt.formats.onnx.builder import NetworkBuilder
from deployrt.formats.weights import Weights
from deployrt.formats.wts.layout import Layout
from deployrt.tensors import TensorSpec


class _Feature(NamedTuple):
    value: ir.Value
    channels: int


def build_network(
    weights: Weights,
    layout: Layout,
    activation: str,
    anchors: np.ndarray,
    classes: int,
    size: tuple[int, int],
) -> ir.Model:
    """``images`` [N, 3, H, W] to ``output0`` [N, A, 5 + C], as YOLOv5's own export has them."""
    net = NetworkBuilder()
    image = net.input(TensorSpec("images", (-1, 3, *size)))
    body = _Body(net, weights, layout, activation)
    levels = body.neck(body.backbone(_Feature(image, 3)))

    net.prefix = layout.detect
    per_cell, fields = anchors.shape[1], 5 + classes
    rows = []
    for feature, layer in zip(levels, layout.predictors, strict=True):
        filters = per_cell * fields
        weight = weights.take(f"{layer}.weight", filters, feature.channels, 1, 1)
        raw = net.conv(feature.value, weight, weights.take(f"{layer}.bias", filters))
        raw = net("Transpose", net("Reshape", raw, [0, per_cell, fields, -1]), perm=[0, 1, 3, 2])
        rows.append(net("Reshape", raw, [0, -1, fields]))
    weights.check_all_used()

    origin, stride, anchor = _priors(layout.strides, anchors, size)
    predictions = net("Sigmoid", net("Concat", *rows, axis=1))
    centre, extent, scores = net.node(
        "Split", predictions, [2, 2, 1 + classes], outputs=3, axis=2
    ).outputs
    centre = net("Add", net("Mul", centre, 2 * stride), origin)
    extent = net("Mul", net("Mul", extent, extent), 4 * anchor)
    head = net("Concat", centre, extent, scores, axis=2)
    net.output(head, TensorSpec("output0", (-1, anchor.shape[1], fields)))
    return net.model


def _priors(
    strides: tuple[int, ...], anchors: np.ndarray, size: tuple[int, int]
) -> list[np.ndarray]:
    """For each row of the head: its lowest possible centre, its stride and its anchor."""
    tables = []
    for stride, level in zip(strides, anchors, strict=True):
        anchor, y, x = np.indices((len(level), size[0] // stride, size[1] // stride)).reshape(3, -1)
        origin = (np.column_stack([x, y]) - 0.5) * stride
        tables.append(np.column_stack([origin, np.full(len(x), stride), level[anchor]]))
    return np.split(np.concatenate(tables)[None], [2, 3], axis=2)


class _Body:
    """Adds the layers in the order that numbers their tensors: model.0, model.1 and so on."""

    def __init__(
        self, net: NetworkBuilder, weights: Weights, layout: Layout, activation: str
    ) -> None:
        self.net, self.weights, self.layout, self.activation = net, weights, layout, activation
        self.layers = (f"model.{index}" for index in count())

    def backbone(self, x: _Feature) -> list[_Feature]:
        """The features at each of the head's strides."""
        x = self.focus(x) if self.layout.focus else self.conv(x, next(self.layers), 6, 2)
        features = []
        for _ in range(self.layout.levels):
            x = self.block(self.conv(x, next(self.layers), 3, 2), shortcut=True)
            features.append(x)
        x = self.conv(x, next(self.layers), 3, 2)
        if self.layout.focus:
            x = self.block(self.pyramid(x), shortcut=False)
        else:
            x = self.pyramid(self.block(x, shortcut=True))
        return [*features[1:], x]

    def neck(self, features: list[_Feature]) -> list[_Feature]:
        x, laterals = features[-1], []
        for finer in reversed(features[:-1]):
            x = self.conv(x, next(self.layers))
            laterals.append(x)
            self.net.prefix = next(self.layers)
            doubled = self.net(
                "Resize",
                x.value,
                None,
                [1.0, 1.0, 2.0, 2.0],
                mode="nearest",
                nearest_mode="floor",
                coordinate_transformation_mode="asymmetric",
            )
            self.net.prefix = next(self.layers)
            x = self.block(self.join(_Feature(doubled, x.channels), finer), shortcut=False)
        levels = [x]
        for lateral in reversed(laterals):
            if self.layout.convs_in_neck:
                next(self.layers)
            x = self.conv(x, next(self.layers), 3, 2)
            self.net.prefix = next(self.layers)
            x = self.block(self.join(x, lateral), shortcut=False)
            levels.append(x)
        return levels

    def focus(self, x: _Feature) -> _Feature:
        """A 3 x 3 convolution over each 2 x 2 patch's pixels is one 6 x 6 convolution."""
        weight, bias = self.folded(f"{next(self.layers)}.conv", 4 * x.channels, 3)
        # The input channels run over the patch's column, then its row, then the colour.
        weight = weight.reshape(-1, 2, 2, x.channels, 3, 3).transpose(0, 3, 4, 2, 5, 1)
        value = self.net.conv(x.value, weight.reshape(-1, x.channels, 6, 6), bias, stride=2)
        return _Feature(self.activate(value, self.activation), len(bias))

    def block(self, x: _Feature, shortcut: bool) -> _Feature:
        """C3, or the BottleneckCSP that preceded it."""
        name = next(self.layers)
        main = self.conv(x, f"{name}.cv1")
        units = (f"{name}.m.{index}" for index in count())
        for unit in takewhile(lambda unit: f"{unit}.cv1.conv.weight" in self.weights, units):
            y = self.conv(self.conv(main, f"{unit}.cv1"), f"{unit}.cv2", 3)
            if shortcut and y.channels == main.channels:
                y = _Feature(self.net("Add", main.value, y.value), y.channels)
            main = y
        if f"{name}.cv4.conv.weight" not in self.weights:
            return self.conv(self.join(main, self.conv(x, f"{name}.cv2")), f"{name}.cv3")

        # One norm follows both branches, and each takes its half. Every release has LeakyReLU here.
        half = main.channels
        factor, bias = self.weights.batch_norm(f"{name}.bn", 2 * half, self.layout.epsilon)
        branches = []
        for source, layer, part in ((main, "cv3", slice(half)), (x, "cv2", slice(half, None))):
            weight = self.weights.take(f"{name}.{layer}.weight", half, source.channels, 1, 1)
            value = self.net.conv(source.value, weight * factor[part], bias[part])
            branches.append(_Feature(self.activate(value, "leaky_relu"), half))
        return self.conv(self.join(*branches), f"{name}.cv4")

    def pyramid(self, x: _Feature) -> _Feature:
        """SPP or SPPF. Three small pools in a row equal the three growing ones of SPP."""
        name = next(self.layers)
        kernel = 3 if self.layout.focus and self.layout.levels == 4 else 5
        pooled = [self.conv(x, f"{name}.cv1")]
        for _ in range(3):
            pooled.append(pooled[-1]._replace(value=self.net.max_pool(pooled[-1].value, kernel)))
        return self.conv(self.join(*pooled), f"{name}.cv2")

    def join(self, *parts: _Feature) -> _Feature:
        value = self.net("Concat", *(part.value for part in parts), axis=1)
        return _Feature(value, sum(part.channels for part in parts))

    def conv(self, x: _Feature, name: str, kernel: int = 1, stride: int = 1) -> _Feature:
        weight, bias = self.folded(name, x.channels, kernel)
        value = self.net.conv(x.value, weight, bias, stride)
        return _Feature(self.activate(value, self.activation), len(bias))

    def folded(self, name: str, channels: int, kernel: int) -> tuple[np.ndarray, np.ndarray]:
        """The weight and bias of a convolution with its norm, which the file may have fused."""
        self.net.prefix = name
        is_fused = f"{name}.conv.bias" in self.weights
        bias = self.weights.take(f"{name}.conv.bias" if is_fused else f"{name}.bn.bias")
        weight = self.weights.take(f"{name}.conv.weight", len(bias), channels, kernel, kernel)
        if is_fused:
            return weight, bias
        factor, bias = self.weights.batch_norm(f"{name}.bn", len(bias), self.layout.epsilon)
        return weight * factor, bias

    def activate(self, x: ir.Value, activation: str) -> ir.Value:
        if activation == "silu":
            return self.net("Mul", x, self.net("Sigmoid", x))
        if activation == "hardswish":
            return self.net("Mul", x, self.net("HardSigmoid", x, alpha=1 / 6, beta=0.5))
        if activation == "leaky_relu":
            return self.net("LeakyRelu", x, alpha=0.1)
        return self.net("Relu", x)
