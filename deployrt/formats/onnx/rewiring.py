"""The changes that a ``Rewiring`` asks for, in operators that every opset from 7 on has."""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from deployrt.formats.onnx.values import declare, replace_outputs
from deployrt.formats.rewired import BeforeNms, Rewiring
from deployrt.graph.editing import Builder, fresh_name, sizes

_LUMA = (0.299, 0.587, 0.114)  # Of red, green and blue, as OpenCV makes an image grey.


def rewire(model: ir.Model, rewiring: Rewiring) -> ir.Model:
    """Change the model in place."""
    inputs = {value.name: value for value in model.graph.inputs}
    outputs = {value.name: value for value in model.graph.outputs}
    if rewiring.grey:
        _take_colour(model, model.graph.inputs[0])
    if rewiring.im_size:
        _take_scale(model, inputs["im_size"])
    if rewiring.transpose:
        _transpose(model, outputs[rewiring.transpose])
    if rewiring.rows:
        _spread_rows(model, outputs[rewiring.rows], rewiring.classes, rewiring.centred)
    if rewiring.before_nms:
        _end_before_nms(model, rewiring.before_nms)
    return model


def _end_before_nms(model: ir.Model, cut: BeforeNms) -> None:
    """Centres without objectness are turned into YOLOv8's layout."""
    head = next(v for node in model.graph for v in node.outputs if v.name == cut.value)
    add, (batch, anchors, width) = Builder(model, prefix="head"), cut.shape
    if cut.form == "objectness_alone":
        head, width = add("Gather", head, [0, 1, 2, 3, 4], axis=2), 5
    if cut.form in ("centres", "objectness_alone"):
        declare(head := add("Transpose", head, perm=[0, 2, 1]), (batch, width, anchors))
    else:
        declare(head, cut.shape)
    replace_outputs(model, [head if v.name == cut.output else v for v in model.graph.outputs])
    head.name = cut.output
    model.metadata_props.pop("args", None)  # Ultralytics' record, which says that it holds NMS.


def _take_colour(model: ir.Model, grey: ir.Value) -> None:
    assert grey.shape is not None and grey.dtype is not None
    shape = ir.Shape([grey.shape[0], 3, *grey.shape[2:]])
    colour = ir.Value(name=grey.name, type=grey.type, shape=shape)
    weights = np.array(_LUMA, grey.dtype.numpy()).reshape(1, 3, 1, 1)
    mixed = _at_start(model, "grey")("Conv", colour, weights, kernel_shape=[1, 1])
    _replace_input(model, grey, mixed, colour)


def _take_scale(model: ir.Model, size: ir.Value) -> None:
    shape, scale = (ir.Value(name=name) for name in ("im_shape", "scale_factor"))
    for value in (shape, scale):
        declare(value, ((sizes(size) or (-1,))[0], 2))
    add = _at_start(model, "im_size")
    nearest = add("Floor", add("Add", add("Div", shape, scale), 0.5))
    _replace_input(model, size, add.cast(nearest, size.dtype or ir.DataType.INT32), shape, scale)


def _at_start(model: ir.Model, prefix: str) -> Builder:
    return Builder(model, model.graph[0], prefix)


def _replace_input(model: ir.Model, old: ir.Value, made: ir.Value, *inputs: ir.Value) -> None:
    ir.convenience.replace_all_uses_with(old, made)
    model.graph.inputs.remove(old)
    model.graph.inputs.extend(inputs)


def _transpose(model: ir.Model, output: ir.Value) -> None:
    assert output.shape is not None
    turned = Builder(model, prefix="turned")("Transpose", output, perm=[0, 2, 1])
    turned.type, turned.shape = output.type, ir.Shape([output.shape[axis] for axis in (0, 2, 1)])
    name, output.name = output.name, fresh_name(model.graph, "turned/input")
    turned.name = name
    prototypes = [other for other in model.graph.outputs if len(sizes(other) or ()) == 4]
    replace_outputs(model, [turned, *prototypes])


def _spread_rows(model: ir.Model, output: ir.Value, classes: int, centred: bool) -> None:
    add = Builder(model, prefix="rows")
    rows = add.cast(output, ir.DataType.FLOAT)
    boxes = add("Gather", rows, [0, 1, 0, 1] if centred else [0, 1, 2, 3], axis=2)
    if centred:
        reach = add("Mul", add("Gather", rows, [2, 3, 2, 3], axis=2), [-0.5, -0.5, 0.5, 0.5])
        boxes = add("Add", boxes, reach)
    score, label = (
        add("Transpose", add("Gather", rows, [column], axis=2), perm=[0, 2, 1]) for column in (4, 5)
    )
    ids = np.arange(classes, dtype=np.int32).reshape(1, -1, 1)
    is_its_class = add("Equal", add.cast(label, ir.DataType.INT32), ids)
    scores = add("Mul", add.cast(is_its_class, ir.DataType.FLOAT), score)
    batch, anchors, _ = sizes(output) or (-1, -1, 6)
    declare(boxes, (batch, anchors, 4))
    declare(scores, (batch, classes, anchors))
    boxes.name, scores.name = (fresh_name(model.graph, name) for name in ("boxes", "scores"))
    replace_outputs(model, [boxes, scores])
