"""Recognise the NMS that YOLOv7's ``--end2end`` and Ultralytics' ``nms=True`` put after a head.

Exporters and simplifiers spell it in many ways. So the tail is run on a made-up head, with a
stand-in for NonMaxSuppression, and both what that is given and what comes out must be as expected.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir

from deployrt.formats.onnx.values import constant, downstream, infer_shapes, sizes
from deployrt.formats.rewired import BeforeNms, HeadForm
from deployrt.graph.editing import attribute, input_at, is_op
from deployrt.ops.nms.settings import NmsSettings

MAX_PROBED_VALUES = 2**26
_FREE_SIDE = 8192  # The largest that a model is run at, for which classes must still lie apart.
_FREE_ANCHORS = 8400

# No operator here loops, and only Greater and Equal can filter.
_TAIL_OPS = frozenset(
    "Add ArgMax Cast Clip Concat Constant ConstantOfShape Div Equal Expand Flatten Gather "  # noqa: SIM905
    "GatherND Greater Identity MatMul Mul NonMaxSuppression NonZero Pad Range ReduceMax Reshape "
    "ScatterND Shape Slice Split Squeeze Sub Transpose Unsqueeze Where".split()
)


@dataclass
class _Tail:
    start: ir.Value  # The head, or what a dynamic export measures and then transposes into it.
    head: ir.Value  # [N, A, values]
    output: ir.Value
    nodes: list[ir.Node]

    def of_kind(self, op_type: str) -> list[ir.Node]:
        return [node for node in self.nodes if node.op_type == op_type]


def find_yolo_nms(model: ir.Model, output: str) -> BeforeNms | None:
    """Where to cut, if ``output`` is exactly the result of an NMS that ours equals."""
    tail = _find_tail(model.graph, next(v for v in model.graph.outputs if v.name == output))
    if tail is not None:
        with suppress(Exception):  # Whatever cannot be run, or answers otherwise, is another tail.
            return _probe(model, tail)
    return None


def _find_tail(graph: ir.Graph, output: ir.Value) -> _Tail | None:
    """Walks back past the choice of classes, until all that is read of the image is one value."""
    (image,) = graph.inputs
    size_readers = [node for node in image.consumers() if is_op(node, "Shape")]
    pixels = downstream(
        graph, [v for node in image.consumers() if node not in size_readers for v in node.outputs]
    )
    needed: set[ir.Value | None] = {output}
    nodes, start, is_past_classes = [], None, False
    for node in reversed(graph):
        if needed.isdisjoint(node.outputs):
            continue
        reads_pixels = image in node.inputs and node not in size_readers
        if node.op_type not in _TAIL_OPS or node.domain or reads_pixels:
            return None
        nodes.append(node)
        needed.difference_update(node.outputs)
        needed.update(node.inputs)
        is_past_classes |= node.op_type == "ArgMax"
        if is_past_classes and len(read := needed & pixels) == 1:
            needed.remove(start := read.pop())
    if start is None:
        return None
    turns = [node for node in start.consumers() if is_op(node, "Transpose")]
    tail = _Tail(start, turns[0].outputs[0] if turns else start, output, nodes[::-1])
    others = {value for value in graph.outputs if value is not output}
    return tail if others.isdisjoint(downstream(graph, [start])) else None


def _probe(model: ir.Model, tail: _Tail) -> BeforeNms:
    """Raises if the tail is not one of the two."""
    selections = tail.of_kind("NonMaxSuppression")
    ((most, iou, threshold),) = {_settings(node) for node in selections}
    filters = [np.asarray(constant(node.inputs[1])).item() for node in tail.of_kind("Greater")]
    if len(filters) not in (0, len(selections)):
        raise ValueError("it filters by more than the score")
    (least,) = set(filters) or {-np.inf}

    image = sizes(model.graph.inputs[0].shape or ir.Shape([]))
    canvas = [side if side > 0 else _FREE_SIDE for side in image[2:]]
    is_indexed = len(tail.output.shape or ()) == 2
    batch = image[0] if image[0] > 0 else 2 if is_indexed else len(selections)
    _, anchors, width = infer_shapes(model)[tail.head.name]
    shape = (batch, anchors if anchors > 0 else _FREE_ANCHORS, width)
    if np.prod(shape) > MAX_PROBED_VALUES or tail.output.dtype != ir.DataType.FLOAT:
        raise ValueError("it is too large, or rounds its boxes")
    head = np.random.default_rng(0).random(shape, np.float32)
    head[..., :4] = np.rint((head[..., :4] * 3 - 1) * max(canvas))  # Clipping would show.
    head[:, ::2, 4:] *= head[:, ::2, 4:5].copy()  # Best scores of every size.
    head[:, 0, 4:], head[:, 1, 4:] = 1, max(least, 0)  # Classes that tie; a score at the limit.

    offered, rows = _run(model, tail, head, (batch, image[1], *canvas), most)
    limit = most if is_indexed else rows.shape[1]
    extras = 0 if is_indexed else rows.shape[2] - 6
    for form, table in _readings(head, extras):
        entrants = [one[one[:, 4] > least] for one in table]
        kept = [one[_picks(len(one), most)][:limit] for one in entrants]
        if np.array_equal(rows, _indexed(kept) if is_indexed else _padded(kept, limit)):
            (is_agnostic,) = {
                _ignores_classes(*pair, max(canvas)) for pair in zip(entrants, offered, strict=True)
            }
            settings = NmsSettings(
                score_threshold=max(threshold, least, 0.0),
                iou_threshold=iou,
                keep_top_k=min(most, limit, 2**31 - 1),
                multi_label=False,
                agnostic=is_agnostic,
            )
            names = str(tail.head.name), str(tail.output.name)
            return BeforeNms(*names, (image[0], anchors, width), form, extras, settings)
    raise ValueError("its rows are not the head's")


def _settings(nms: ir.Node) -> tuple[int, float, float]:
    if attribute(nms, "center_point_box"):
        raise ValueError("its boxes are not corners")
    most, iou = (np.asarray(constant(value)).item() for value in nms.inputs[2:4])
    least = input_at(nms, 4)
    return int(most), float(iou), 0.0 if least is None else np.asarray(constant(least)).item()


def _picks(count: int, most: int) -> np.ndarray:
    """What the stand-in selects: as many as it may, in an order that the tail must keep."""
    return np.arange(count)[::-1][:most]


def _run(
    model: ir.Model, tail: _Tail, head: np.ndarray, image: tuple[int, ...], most: int
) -> tuple[list[tuple[np.ndarray, np.ndarray]], np.ndarray]:
    """The boxes and scores that NonMaxSuppression is given for each image, and the output."""
    from onnx.reference import ReferenceEvaluator
    from onnx.reference.op_run import OpRun

    offered: list[tuple[np.ndarray, np.ndarray]] = []

    class NonMaxSuppression(OpRun):
        def _run(self, boxes: np.ndarray, scores: np.ndarray, *_: Any, **__: Any) -> Any:
            offered.extend(zip(boxes, scores, strict=True))
            picks = _picks(boxes.shape[1], most)
            rows = [np.stack([picks * 0 + n, picks * 0, picks], 1) for n in range(len(boxes))]
            return (np.concatenate(rows).astype(np.int64),)

    feeds: dict[Any, Any] = {
        value.name: constant(value)
        for node in tail.nodes
        for value in node.inputs
        if value is not None and value.is_initializer()
    }
    feeds[tail.start.name] = head if tail.start is tail.head else head.swapaxes(1, 2)
    feeds[model.graph.inputs[0].name] = np.broadcast_to(np.float32(0), image)
    graph = onnx.GraphProto(node=[ir.serde.serialize_node(node) for node in tail.nodes])
    stand_ins: list[Any] = [NonMaxSuppression]
    evaluator: Any = ReferenceEvaluator(graph, opsets=dict(model.opset_imports), new_ops=stand_ins)
    rows, seen = evaluator.run([tail.output.name, tail.head.name], feeds)
    if not np.array_equal(seen, head):
        raise ValueError("it transposes its head otherwise")
    return offered, rows


def _readings(head: np.ndarray, extras: int) -> Iterator[tuple[HeadForm, np.ndarray]]:
    """For each form that a head may have, every anchor's corners, score, class and extras."""
    boxes, scores, rest = np.split(head, [4, head.shape[2] - extras], axis=2)
    centre, half = boxes[..., :2], boxes[..., 2:] / 2
    corners = np.concatenate([centre - half, centre + half], axis=2)

    def table(boxes: np.ndarray, scores: np.ndarray) -> np.ndarray:
        best = np.stack([scores.max(2), scores.argmax(2)], axis=2, dtype=np.float32)
        return np.concatenate([boxes, best, rest], axis=2)

    yield "corners", table(boxes, scores)
    yield "centres", table(corners, scores)
    if scores.shape[2] > 1 and not extras:
        yield "objectness", table(corners, scores[..., :1] * scores[..., 1:])
        yield "objectness_alone", table(corners, scores[..., :1])


def _indexed(kept: list[np.ndarray]) -> np.ndarray:
    rows = [np.insert(one[:, [0, 1, 2, 3, 5, 4]], 0, n, axis=1) for n, one in enumerate(kept)]
    return np.concatenate(rows)


def _padded(kept: list[np.ndarray], limit: int) -> np.ndarray:
    return np.stack([np.pad(one, ((0, limit - len(one)), (0, 0))) for one in kept])


def _ignores_classes(rows: np.ndarray, offered: tuple[np.ndarray, np.ndarray], side: int) -> bool:
    """Boxes may be scaled, and must be moved by nothing, or by a whole image for each class."""
    boxes, scores = offered
    terms = np.column_stack([rows[:, :4].ravel(), rows[:, 5].repeat(4)]).astype(np.float64)
    scale, step = np.linalg.lstsq(terms, boxes.ravel(), rcond=None)[0]
    error = np.abs(terms @ (scale, step) - boxes.ravel()).max()
    offset = round(step / scale, 3)
    overlaps = 0 < abs(offset) < side - 0.1
    is_exact = scale > 0 and error <= 1e-6 * np.abs(boxes).max()
    if not is_exact or not np.array_equal(scores, rows[None, :, 4]) or overlaps:
        raise ValueError("it compares other boxes or scores, or lets classes overlap")
    return bool(offset == 0 and rows[:, 5].any())
