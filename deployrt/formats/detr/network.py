"""DETR as an ONNX graph, for images of any size."""

from __future__ import annotations

from itertools import count, takewhile

import numpy as np
import onnx_ir as ir

from deployrt.errors import ModelError
from deployrt.formats.detr.config import DetrConfig
from deployrt.formats.onnx.builder import NetworkBuilder
from deployrt.formats.weights import Weights
from deployrt.tensors import TensorSpec

_EPSILON = 1e-5  # Of both the batch norms and the layer norms.


def build_network(weights: Weights, config: DetrConfig) -> ir.Model:
    """``pixel_values`` [N, 3, H, W] to ``boxes`` [N, Q, 4] and ``scores`` [N, C, Q].

    Boxes are corners, as fractions of the image. Images of one batch are never padded to one
    size, so there is no mask.
    """
    net = NetworkBuilder()
    image = net.input(TensorSpec("pixel_values", (-1, 3, -1, -1)))
    features, channels = _resnet(net, weights, image)

    net.prefix = "input_projection"
    bias = weights.take("input_projection.bias")
    width = len(bias)
    for heads in (config.encoder_attention_heads, config.decoder_attention_heads):
        if width % heads or width % 4:
            raise ModelError(
                f"{weights.name}: {heads} attention heads do not fit a width of {width}"
            )
    features = net.conv(
        features, weights.take("input_projection.weight", width, channels, 1, 1), bias
    )
    memory = net("Transpose", net("Reshape", features, [0, width, -1]), perm=[0, 2, 1])
    positions = _positions(net, features, width)

    transformer = _Transformer(net, weights, width)
    for index in range(config.encoder_layers):
        layer, heads = f"encoder.layers.{index}", config.encoder_attention_heads
        placed = net("Add", memory, positions)
        memory = transformer.attend(f"{layer}.self_attn", heads, memory, placed, placed, memory)
        memory = transformer.feed_forward(layer, memory)

    net.prefix = "decoder"
    key = "query_position_embeddings.weight"
    queries = weights.take(key, weights.take(key).size // width, width)[None]
    placed_memory = net("Add", memory, positions)
    # The first attention to the memory broadcasts this over the batch.
    state = net.constant(np.zeros_like(queries), "start")
    slots = net.constant(queries, "queries")
    for index in range(config.decoder_layers):
        layer, heads = f"decoder.layers.{index}", config.decoder_attention_heads
        placed = net("Add", state, slots)
        state = transformer.attend(f"{layer}.self_attn", heads, state, placed, placed, state)
        placed = net("Add", state, slots)
        state = transformer.attend(
            f"{layer}.encoder_attn", heads, state, placed, placed_memory, memory
        )
        state = transformer.feed_forward(layer, state)
    state = transformer.layer_norm("decoder.layernorm", state)

    boxes = state
    for index in range(2):
        boxes = net("Relu", transformer.linear(f"bbox_predictor.layers.{index}", boxes))
    boxes = net("Sigmoid", transformer.linear("bbox_predictor.layers.2", boxes, outputs=4))
    net.output(net.corners(boxes), TensorSpec("boxes", (-1, queries.shape[1], 4)))

    classes = len(weights.take("class_labels_classifier.bias")) - 1  # The last is "no object".
    if classes < 1 or len(config.labels) not in (0, classes):
        raise ModelError(
            f"{weights.name}: class_labels_classifier.bias has a class count of {classes}, but "
            f"id2label in config.json names {len(config.labels)}"
        )
    logits = transformer.linear("class_labels_classifier", state, outputs=classes + 1)
    scores = net.slice(net("Softmax", logits, axis=2), 2, 0, classes)
    scores = net("Transpose", scores, perm=[0, 2, 1])
    net.output(scores, TensorSpec("scores", (-1, classes, queries.shape[1])))
    weights.check_all_used()
    return net.model


def _resnet(net: NetworkBuilder, weights: Weights, image: ir.Value) -> tuple[ir.Value, int]:
    def conv(
        source: tuple[ir.Value, int], name: str, norm: str, kernel: int = 1, stride: int = 1
    ) -> tuple[ir.Value, int]:
        net.prefix = name
        filters = len(weights.take(f"{norm}.bias"))
        weight = weights.take(f"{name}.weight", filters, source[1], kernel, kernel)
        factor, bias = weights.batch_norm(norm, filters, _EPSILON)
        return net.conv(source[0], weight * factor, bias, stride), filters

    def relu(source: tuple[ir.Value, int]) -> tuple[ir.Value, int]:
        return net("Relu", source[0]), source[1]

    value, channels = relu(conv((image, 3), "backbone.conv1", "backbone.bn1", 7, 2))
    x = net.max_pool(value, 3, stride=2), channels
    for stage in range(1, 5):
        names = (f"backbone.layer{stage}.{index}" for index in count(1))
        later = takewhile(lambda name: f"{name}.conv1.weight" in weights, names)
        for index, block in enumerate([f"backbone.layer{stage}.0", *later]):
            stride = 2 if index == 0 and stage > 1 else 1
            y = relu(conv(x, f"{block}.conv1", f"{block}.bn1"))
            y = relu(conv(y, f"{block}.conv2", f"{block}.bn2", 3, stride))
            y = conv(y, f"{block}.conv3", f"{block}.bn3")
            if stride > 1 or x[1] != y[1]:
                x = conv(x, f"{block}.downsample.0", f"{block}.downsample.1", 1, stride)
            x = relu((net("Add", x[0], y[0]), y[1]))
    return x


def _positions(net: NetworkBuilder, features: ir.Value, width: int) -> ir.Value:
    """[1, cells, width]: waves over the row in the first half, then over the column."""
    net.prefix = "positions"
    half = width // 2
    frequencies = 2 * np.pi / 10000 ** (np.arange(half) // 2 * 2 / half)
    shape = net("Shape", features)
    angles = net.constant(np.arange(width) % 2 * np.pi / 2, "phase")  # Odd ones are cosines.
    for axis, layout, padding in ((2, [-1, 1, 1], (0, half)), (3, [1, -1, 1], (half, 0))):
        length = net("Gather", shape, axis)
        steps = net("Cast", net("Range", 0, length, 1), to=ir.DataType.FLOAT)
        total = net("Add", net("Cast", length, to=ir.DataType.FLOAT), 1e-6)
        fraction = net("Reshape", net("Div", net("Add", steps, 1.0), total), layout)
        angles = net("Add", net("Mul", fraction, np.pad(frequencies, padding)), angles)
    return net("Reshape", net("Sin", angles), [1, -1, width])


class _Transformer:
    def __init__(self, net: NetworkBuilder, weights: Weights, width: int) -> None:
        self.net, self.weights, self.width = net, weights, width

    def attend(
        self, name: str, heads: int, x: ir.Value, query: ir.Value, key: ir.Value, value: ir.Value
    ) -> ir.Value:
        """Attention, added to ``x`` and normalised."""
        net, depth = self.net, self.width // heads

        def by_head(part: str, source: ir.Value, perm: list[int], scale: float = 1) -> ir.Value:
            projected = self.linear(f"{name}.{part}_proj", source, scale=scale)
            return net("Transpose", net("Reshape", projected, [0, 0, heads, depth]), perm=perm)

        query = by_head("q", query, [0, 2, 1, 3], depth**-0.5)
        shares = net("Softmax", net("MatMul", query, by_head("k", key, [0, 2, 3, 1])), axis=3)
        mixed = net("MatMul", shares, by_head("v", value, [0, 2, 1, 3]))
        mixed = net("Reshape", net("Transpose", mixed, perm=[0, 2, 1, 3]), [0, 0, self.width])
        total = net("Add", x, self.linear(f"{name}.out_proj", mixed))
        return self.layer_norm(f"{name}_layer_norm", total)

    def feed_forward(self, layer: str, x: ir.Value) -> ir.Value:
        hidden = len(self.weights.take(f"{layer}.fc1.bias"))
        y = self.net("Relu", self.linear(f"{layer}.fc1", x, outputs=hidden))
        total = self.net("Add", x, self.linear(f"{layer}.fc2", y, inputs=hidden))
        return self.layer_norm(f"{layer}.final_layer_norm", total)

    def linear(
        self, name: str, x: ir.Value, inputs: int = 0, outputs: int = 0, scale: float = 1
    ) -> ir.Value:
        """``inputs`` and ``outputs`` default to the model's width."""
        self.net.prefix = name
        weight = self.weights.take(f"{name}.weight", outputs or self.width, inputs or self.width)
        bias = self.weights.take(f"{name}.bias", len(weight))
        return self.net("Add", self.net("MatMul", x, weight.T * scale), bias * scale)

    def layer_norm(self, name: str, x: ir.Value) -> ir.Value:
        """Spelled as PyTorch exports it below opset 17, which backends know how to fuse."""
        net = self.net
        net.prefix = name
        centred = net("Sub", x, net("ReduceMean", x, axes=[-1]))
        variance = net("ReduceMean", net("Pow", centred, 2.0), axes=[-1])
        unit = net("Div", centred, net("Sqrt", net("Add", variance, _EPSILON)))
        scale, shift = (
            self.weights.take(f"{name}.{part}", self.width) for part in ("weight", "bias")
        )
        return net("Add", net("Mul", unit, scale), shift)
