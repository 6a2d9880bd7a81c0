"""The anchors of SSD."""

from __future__ import annotations

import math

import numpy as np

from deployrt.formats.paddle.builder import GraphBuilder, Tensor
from deployrt.formats.paddle.operators.layout import broadcast_to, reshape_to
from deployrt.formats.paddle.operators.registry import Call, converts


@converts("prior_box", outputs="Boxes Variances")
def prior_box(graph: GraphBuilder, op: Call) -> list[Tensor]:
    """Tensors are [row, column, prior, corner]. At a fixed size they fold into constants."""

    def numbers(values: object) -> Tensor:
        return graph.constant(np.array(values, np.float32))

    def width_and_height(x: Tensor) -> Tensor:
        return graph.cast(graph.vector(graph.shape(x)[:1:-1] * 2), np.float32)

    rows, columns = graph.shape(op["Input"])[2:]
    image, steps = width_and_height(op["Image"]), [op.get("step_w", 0), op.get("step_h", 0)]
    cells = width_and_height(op["Input"])
    step = numbers(steps * 2) if all(steps) else graph.add("Div", image, cells)

    def along(axis: int, is_used: list[int]) -> Tensor:
        places = graph.cast(graph.indices((rows, columns)[axis]), np.float32)
        places = reshape_to(graph, places, [-1] + [1] * (3 - axis))
        return graph.add("Mul", places, numbers(is_used))

    grid = graph.add("Add", along(0, [0, 1, 0, 1]), along(1, [1, 0, 1, 0]))
    centres = graph.add("Mul", graph.add("Add", grid, numbers(op.get("offset", 0.5))), step)
    halves = np.array(_prior_sizes(op)) / 2
    corners = graph.add("Add", centres, numbers(np.hstack([-halves, halves])))
    boxes = graph.add("Div", corners, image)
    if op.get("clip", True):
        boxes = graph.add("Clip", boxes, numbers(0), numbers(1))
    variances = numbers(op.attributes["variances"])
    return [boxes, broadcast_to(graph, variances, [rows, columns, len(halves), 4])]


def _prior_sizes(op: Call) -> list[tuple[float, float]]:
    """The width and height of each prior of a cell."""
    ratios = [1.0]
    for ratio in op.get("aspect_ratios", []):
        if all(abs(ratio - known) >= 1e-6 for known in ratios):
            ratios += [ratio, 1 / ratio] if op.get("flip", True) else [ratio]
    sizes, largest = [], op.get("max_sizes", [])
    for index, least in enumerate(op.attributes["min_sizes"]):
        shapes = [(least * math.sqrt(ratio), least / math.sqrt(ratio)) for ratio in ratios]
        if largest:
            side = math.sqrt(least * largest[index])
            is_second = op.get("min_max_aspect_ratios_order", False)
            shapes.insert(1 if is_second else len(shapes), (side, side))
        sizes += shapes
    return sizes
