"""Cut off the nodes that paddle2onnx writes for ``multiclass_nms3``, which only serve one image.

Each version of that tool spells the tail differently. So it is recognised by what it does: the
nodes after NonMaxSuppression are run on made-up selections, and must return Paddle's outputs.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
from onnx_ir.passes.common import IdentityEliminationPass

from deployrt.formats.onnx.batch import free_batch
from deployrt.formats.onnx.values import (
    constant,
    declare,
    downstream,
    infer_shapes,
    replace_outputs,
    tensor_spec,
)
from deployrt.formats.source import CutNms, OutputRole
from deployrt.graph.editing import attribute
from deployrt.ops.nms.settings import NmsSettings

MAX_PROBED_SCORES = 2**24  # Classes times anchors. Float32 has no more evenly spaced scores.

# The tail is run on the host, so it may hold only operators that rearrange what they are given.
_TAIL_OPS = frozenset(
    "Add Cast Concat Constant Flatten Gather Identity Mul NonZero ReduceMin Reshape Shape Slice "  # noqa: SIM905
    "Split Squeeze Sub TopK Transpose Unsqueeze".split()
)


@dataclass
class _Tail:
    nms: ir.Node
    boxes: ir.Value
    scores: ir.Value
    outputs: list[ir.Value]
    nodes: list[ir.Node]


def cut_paddle_nms(model: ir.Model, name: str) -> CutNms | None:
    graph = model.graph
    found = [node for node in graph if node.op_type == "NonMaxSuppression"]
    if len(found) != 1 or not any(tensor_spec(v, name).shape[1:] == (6,) for v in graph.outputs):
        return None
    IdentityEliminationPass()(model)  # Shape inference cannot see constants through Identity.
    tail = _find_tail(graph, found[0])
    if tail is None:
        return None
    shapes = infer_shapes(model)
    score_shape = shapes.get(tail.scores.name, ())
    if len(score_shape) != 3 or min(score_shape[1:]) < 1:
        return None
    _, classes, anchors = score_shape
    if classes * anchors > MAX_PROBED_SCORES:
        return None
    try:
        settings, roles = _probe(model, tail, classes, anchors)
    except Exception:  # Whatever cannot be run, or answers otherwise, is some other tail.
        return None

    outputs = tuple((tensor_spec(v, name), roles.get(v, "network")) for v in graph.outputs)
    kept = [value for value in graph.outputs if value not in roles]
    replace_outputs(model, [tail.boxes, tail.scores, *kept])
    is_batched = free_batch(graph, shapes)
    declare(tail.boxes, (-1 if is_batched else 1, anchors, 4))
    declare(tail.scores, (-1 if is_batched else 1, classes, anchors))
    return CutNms(settings, str(tail.boxes.name), str(tail.scores.name), outputs)


def _find_tail(graph: ir.Graph, nms: ir.Node) -> _Tail | None:
    if len(nms.inputs) != 5 or attribute(nms, "center_point_box"):
        return None
    after = downstream(graph, nms.outputs)
    from_image = downstream(graph, graph.inputs) - after
    nms_boxes, scores = nms.inputs[:2]
    read = {
        value
        for node in graph
        if node is not nms and not after.isdisjoint(node.outputs)
        for value in node.inputs
        if value in from_image
    }
    # The scores are read through a Reshape, which is not itself after the NMS.
    others = read - downstream(graph, [scores]) if scores is not None else set()
    if scores is None or nms_boxes is None or len(others) != 1:
        return None
    boxes = others.pop()
    outputs = [value for value in graph.outputs if value in after]

    needed: set[ir.Value | None] = {nms_boxes, *outputs}
    given = {boxes, scores, *nms.outputs}
    nodes = []
    for node in reversed(graph):
        if not (needed - given).isdisjoint(node.outputs):
            if node.op_type not in _TAIL_OPS:
                return None
            nodes.append(node)
            needed.update(node.inputs)
    return _Tail(nms, boxes, scores, outputs, nodes[::-1])


def _probe(
    model: ir.Model, tail: _Tail, classes: int, anchors: int
) -> tuple[NmsSettings, dict[ir.Value, OutputRole]]:
    """The settings and the outputs' roles. Raises if the tail is not Paddle's."""
    top_k, iou, threshold = (np.asarray(constant(each)).item() for each in tail.nms.inputs[2:])
    random = np.random.default_rng(0)
    boxes = random.integers(1000, size=(anchors, 4)).astype(np.float32)
    scores = (random.permutation(classes * anchors) / MAX_PROBED_SCORES).astype(np.float32)
    scores = scores.reshape(classes, anchors)

    # The most that NonMaxSuppression can select shows how many rows are kept.
    everything = np.argwhere(np.ones((classes, min(top_k, anchors)), bool))
    nms_boxes, results = _run(model, tail, boxes, scores, everything)
    margin = np.unique(nms_boxes - boxes, axis=0).tolist()
    rows = next(value for value, result in results.items() if result.shape[1:] == (6,))
    limit = len(results[rows])
    # The background is the class that never comes back, even when there is room for it.
    one_each = np.column_stack([np.arange(classes), np.zeros(classes, np.int64)])
    missing = set(range(classes))
    for group in np.array_split(one_each, -(-classes // limit)):
        missing -= set(_run(model, tail, boxes, scores, group)[1][rows][:, 0].tolist())
    if len(missing) > 1 or margin not in ([[0, 0, 0, 0]], [[0, 0, 1, 1]]):
        raise ValueError("not Paddle's NMS")
    background = missing.pop() if missing else -1

    candidates = everything[everything[:, 0] != background]
    label, anchor = candidates[np.argsort(-scores[tuple(candidates.T)])[:limit]].T
    order = np.argsort(-results[rows][:, 1])
    expected: dict[OutputRole, np.ndarray] = {
        "rows": np.column_stack([label, scores[label, anchor], boxes[anchor]]),
        "index": anchor[:, None],
        "counts": np.array([limit]),
    }
    roles = {
        value: next(
            role
            for role, wanted in expected.items()
            if np.array_equal(result[order] if result.ndim == 2 else result, wanted)
        )
        for value, result in results.items()
    }
    settings = NmsSettings(
        score_threshold=threshold,
        iou_threshold=iou,
        nms_top_k=top_k,
        keep_top_k=limit if limit < len(candidates) else -1,
        normalized=margin == [[0, 0, 0, 0]],
        background_label=background,
        group_by_class=True,  # As Paddle orders its rows, although paddle2onnx 1 does not.
    )
    return settings, roles


def _run(
    model: ir.Model, tail: _Tail, boxes: np.ndarray, scores: np.ndarray, selected: np.ndarray
) -> tuple[np.ndarray, dict[ir.Value, np.ndarray]]:
    """The boxes that the NMS sees, and the outputs when it selects these classes and anchors."""
    from onnx.reference import ReferenceEvaluator

    feeds: dict[Any, Any] = {
        value.name: constant(value)
        for node in tail.nodes
        for value in node.inputs
        if value is not None and value.is_initializer()
    }
    feeds[tail.boxes.name], feeds[tail.scores.name] = boxes[None], scores[None]
    feeds[tail.nms.outputs[0].name] = np.insert(selected, 0, 0, axis=1).astype(np.int64)
    graph = onnx.GraphProto(node=[ir.serde.serialize_node(node) for node in tail.nodes])
    evaluator: Any = ReferenceEvaluator(graph, opsets=dict(model.opset_imports))
    wanted = [value.name for value in (tail.nms.inputs[0], *tail.outputs) if value is not None]
    nms_boxes, *results = evaluator.run(wanted, feeds)
    return nms_boxes[0], dict(zip(tail.outputs, results, strict=True))
