"""The box decoding of YOLOv3 and PP-YOLO."""

from __future__ import annotations

import numpy as np

from deployrt.formats.paddle.builder import GraphBuilder, Size, Tensor
from deployrt.formats.paddle.operators.layers import known_size
from deployrt.formats.paddle.operators.layout import broadcast_to, reshape_to
from deployrt.formats.paddle.operators.registry import Call, converts


@converts("yolo_box", outputs="Boxes Scores")
def yolo_box(graph: GraphBuilder, op: Call) -> list[Tensor]:
    """Tensors are [image, anchor, field, cell] until the last step."""
    anchors = np.array(op.ints(graph, "anchors"), np.float32).reshape(1, -1, 2, 1)
    classes, batch = int(op.attributes["class_num"]), graph.size(op["X"], 0)
    location, confidence, class_logits = _fields(graph, op, anchors.shape[1], classes)
    threshold = graph.constant(op.get("conf_thresh", 0.01), np.float32)
    is_weak, zero = graph.add("Less", confidence, threshold), graph.constant(0, np.float32)

    corners = graph.add("Where", is_weak, zero, _corners(graph, op, location, anchors))
    boxes = reshape_to(graph, graph.add("Transpose", corners, perm=[0, 1, 3, 2]), [batch, -1, 4])

    confidence = graph.add("Where", is_weak, zero, confidence)
    scores = graph.add("Mul", graph.add("Sigmoid", class_logits), confidence)
    # By class first, because that is how NMS takes them: the program's next step undoes our last.
    scores = graph.add("Transpose", scores, perm=[0, 2, 1, 3])
    scores = reshape_to(graph, scores, [batch, classes, -1])
    return [boxes, graph.add("Transpose", scores, perm=[0, 2, 1])]


def _fields(graph: GraphBuilder, op: Call, anchors: int, classes: int) -> list[Tensor]:
    """Location logits, confidence and class logits."""
    x, batch = op["X"], graph.size(op["X"], 0)
    if not op.get("iou_aware", False):
        location, objectness, class_logits = _split_fields(graph, x, anchors, classes)
        return [location, graph.add("Sigmoid", objectness), class_logits]

    channels = graph.vector([anchors, anchors * (5 + classes)])
    iou, x = graph.add_many("Split", [x, channels], 2, {"axis": 1})
    location, objectness, class_logits = _split_fields(graph, x, anchors, classes)
    share = op.get("iou_aware_factor", 0.5)
    factors = (
        graph.add("Pow", graph.add("Sigmoid", logits), graph.constant(exponent, np.float32))
        for logits, exponent in (
            (objectness, 1 - share),
            (reshape_to(graph, iou, [batch, anchors, 1, -1]), share),
        )
    )
    return [location, graph.add("Mul", *factors), class_logits]


def _split_fields(graph: GraphBuilder, x: Tensor, anchors: int, classes: int) -> list[Tensor]:
    widths = [4, 1, classes]
    if x.shape[1] not in (anchors * sum(widths), None):
        raise ValueError(
            f"{x.shape[1]} channels do not fit {anchors} anchors and {classes} classes"
        )
    # PP-YOLO's IoU-aware head has just joined these very fields: take them from before that.
    maker, sources, _ = x.made_by
    if maker == "Reshape" and sources[0] and sources[0].shape[0] == x.shape[0]:
        maker, sources, attributes = sources[0].made_by
        parts = [part for part in sources if part and part.rank == 4]
        fits = [part.shape[1:3] for part in parts] == [(anchors, width) for width in widths]
        if maker == "Concat" and attributes["axis"] == 2 and fits:
            return parts
    by_anchor = reshape_to(graph, x, [graph.size(x, 0), anchors, sum(widths), -1])
    return graph.add_many("Split", [by_anchor, graph.vector(widths)], 3, {"axis": 2})


def _corners(graph: GraphBuilder, op: Call, location: Tensor, anchors: np.ndarray) -> Tensor:
    def number(value: float | np.ndarray) -> Tensor:
        return graph.constant(value, np.float32)

    height, width = graph.size(op["X"], 2), graph.size(op["X"], 3)
    image = graph.add("Gather", graph.cast(op["ImgSize"], np.float32), graph.vector([1, 0]), axis=1)
    image = graph.add("Unsqueeze", image, graph.vector([1, 3]))
    cells = reshape_to(graph, graph.cast(graph.vector([width, height]), np.float32), [1, 1, 2, 1])
    cell = graph.add("Div", image, cells)  # In pixels of the original image.

    stretch = op.get("scale_x_y", 1.0)
    position, extent = graph.add_many("Split", [location, graph.vector([2, 2])], 2, {"axis": 2})
    centre = graph.add("Mul", graph.add("Sigmoid", position), number(stretch))
    grid = _grid(graph, op["X"], height, width)
    centre = graph.add("Add", centre, graph.add("Sub", grid, number((stretch - 1) / 2)))
    half_anchors = anchors / (2 * op.get("downsample_ratio", 32))
    half = graph.add("Mul", graph.add("Exp", extent), number(half_anchors))
    low, high = (graph.add("Mul", graph.add(side, centre, half), cell) for side in ("Sub", "Add"))
    if op.get("clip_bbox", True):
        low = graph.add("Max", low, number(0))
        high = graph.add("Min", high, graph.add("Sub", image, number(1)))
    return graph.add("Concat", low, high, axis=2)


def _grid(graph: GraphBuilder, x: Tensor, height: Size, width: Size) -> Tensor:
    """The column and row of each cell, as [1, 1, 2, cells]."""
    if size := known_size(x):
        return graph.constant(np.indices(size, np.float32)[::-1].reshape(1, 1, 2, -1))

    def count_along(length: Size, shape: list[Size]) -> Tensor:
        end = graph.add("Squeeze", graph.vector([length]), graph.vector([0]))
        steps = graph.add("Range", graph.constant(0, np.int64), end, graph.constant(1, np.int64))
        steps = reshape_to(graph, graph.cast(steps, np.float32), shape)
        return broadcast_to(graph, steps, [1, height, width])

    planes = count_along(width, [1, 1, -1]), count_along(height, [1, -1, 1])
    return reshape_to(graph, graph.add("Concat", *planes, axis=0), [1, 1, 2, -1])
