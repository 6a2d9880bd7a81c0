"""Finishing a detector's head in its graph, so that one decoder and its kernels read them all."""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from deployrt.formats.onnx.builder import NetworkBuilder
from deployrt.formats.onnx.values import declare, replace_outputs
from deployrt.formats.rewired import Head
from deployrt.graph.editing import fresh_name, sizes

_TO_THE_END = 2**31 - 1


def finish_head(model: ir.Model, head: Head) -> None:
    """Change the model in place. The new outputs come first, and those not in ``head`` stay."""
    others = {value.name: value for value in model.graph.outputs}
    given = [others.pop(name) for name in head.outputs]
    shape = sizes(given[0]) or ()
    batch, count, width = shape if len(shape) == 3 else (-1, -1, -1)
    add = NetworkBuilder(model, "head")
    first, *rest = (add.cast(value, ir.DataType.FLOAT) for value in given)
    if head.kind == "queries":  # Logits [N, Q, C], and centres and sizes [N, Q, 4].
        scores = add("Transpose", add("Sigmoid", first), perm=[0, 2, 1])
        made = {"boxes": (add.corners(rest[0]), (count, 4)), "scores": (scores, (width, count))}
    elif head.kind == "centred_rows":  # [N, K, 6] of centre, size, score and class.
        rows = add("Concat", add.corners(first), add.slice(first, 2, 4, 6), axis=2)
        made = {"rows": (rows, (count, 6))}
    elif head.kind == "sized_rows":  # Corners [N, K, 4], scores [N, K] and classes [N, K].
        _fix_photo_size(model)
        columns = [add.along("Unsqueeze", column, [2]) for column in rest]
        made = {"rows": (add("Concat", first, *columns, axis=2), (count, 6))}
    else:  # YOLOX's [N, cells, 5 + C], with each box relative to its cell.
        made = {"rows": (_place_cells(add, first, head), (count, width))}
    for name, (value, its_shape) in made.items():
        declare(value, (batch, *its_shape))
        value.name = fresh_name(model.graph, name)
    replace_outputs(model, [*(value for value, _ in made.values()), *others.values()])


def _fix_photo_size(model: ir.Model) -> None:
    """Told that every photo is 1 by 1, the graph gives fractions, and needs only the image."""
    size, image = sorted(model.graph.inputs, key=lambda value: len(value.shape or ()))
    assert size.dtype is not None
    add = NetworkBuilder(model, "photo_size")
    add.anchor = model.graph[0]
    ones = add("Expand", add.cast([[1, 1]], size.dtype), add.vector(add.dims(image, 0), 2))
    ir.convenience.replace_all_uses_with(size, ones)
    model.graph.inputs.remove(size)


def _place_cells(add: NetworkBuilder, rows: ir.Value, head: Head) -> ir.Value:
    (image,) = add.graph.inputs
    assert image.shape is not None
    image.shape = ir.Shape([*image.shape[:2], *head.size])
    grids = [[-(-side // stride) for side in head.size] for stride in head.strides]
    cells = [np.indices(grid)[::-1].reshape(2, -1).T for grid in grids]
    strides = np.repeat(np.array(head.strides, np.float32), [*map(len, cells)])[:, None]
    centres = add("Add", add.slice(rows, 2, 0, 2), np.vstack(cells).astype(np.float32))
    sides = add("Exp", add.slice(rows, 2, 2, 4))
    boxes = add("Mul", add("Concat", centres, sides, axis=2), strides)
    return add("Concat", boxes, add.slice(rows, 2, 4, _TO_THE_END), axis=2)
