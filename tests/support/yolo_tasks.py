"""YOLOs of one convolution whose boxes carry masks, keypoints or angles."""

import numpy as np
import onnx
from support.graphs import declared, parse
from support.torch_heads import QUERIES, write_detr

CLASSES, KEPT = 3, 20
EXTRAS = {"segment": 4, "pose": 15, "obb": 1}
_HEAD = """
    c16 = Conv<strides=[16,16]>(images, w16) f16 = Reshape(c16, flat)
    c32 = Conv<strides=[32,32]>(images, w32) f32 = Reshape(c32, flat)
    logits = Concat<axis=2>(f16, f32)
    place, sides, classes, more = Split<axis=1>(logits, widths)
    centre = Add(place, points) reach = Softplus(sides) extent = Mul(reach, twenty)
    scores = Sigmoid(classes)
"""
_MORE = {
    "segment": "extras = Identity(more) protos = Conv<strides=[4,4]>(images, w4)",
    "pose": """
        each = Reshape(more, by_point) xy, seen = Split<axis=2>(each, point_widths)
        wide = Mul(xy, twenty) placed = Add(wide, twenty) sure = Sigmoid(seen)
        joined = Concat<axis=2>(placed, sure) extras = Reshape(joined, flat_points)
    """,
    "obb": """
        extras = Mul(more, one) sin = Sin(extras) cos = Cos(extras)
        turn = Concat<axis=1>(cos, sin)
    """,
}
_CENTRES = "box = Concat<axis=1>(centre, extent) boxes = Mul(box, one)"
_TURNED = "moved = Add(centre, turn) box = Concat<axis=1>(moved, extent) boxes = Mul(box, one)"
_CORNERS = "low = Sub(centre, extent) high = Add(centre, extent) boxes = Concat<axis=1>(low, high)"
_ENDINGS = {
    "plain": "y = Concat<axis=1>(boxes, scores, extras)",
    "transposed": "all = Concat<axis=1>(boxes, scores, extras) y = Transpose<perm=[0,2,1]>(all)",
    "yolov5": """
        objectness = ReduceMax<axes=[1]>(scores)
        all = Concat<axis=1>(boxes, objectness, scores, extras) rows = Transpose<perm=[0,2,1]>(all)
        y = Concat<axis=1>(rows, rows, rows)
    """,
    "end2end": """
        score_rows = Transpose<perm=[0,2,1]>(scores) best = ReduceMax<axes=[2]>(score_rows)
        ids = ArgMax<axis=2>(score_rows) id = Cast<to=1>(ids) top, at = TopK<axis=1>(best, kept)
        box_rows = Transpose<perm=[0,2,1]>(boxes) extra_rows = Transpose<perm=[0,2,1]>(extras)
        at4 = Tile(at, four) at_all = Tile(at, all_extras)
        a = GatherElements<axis=1>(box_rows, at4) b = GatherElements<axis=1>(id, at)
        c = GatherElements<axis=1>(extra_rows, at_all) y = Concat<axis=2>(a, top, b, c)
    """,
}


def write_task(path, task, ending="plain", batch=1, size=(64, 96), metadata=None):
    extras, random = EXTRAS[task], np.random.default_rng(0)
    width = 4 + CLASSES + extras
    grids = [(np.indices((size[0] // s, size[1] // s))[::-1] + 0.5) * s for s in (16, 32)]
    points = np.hstack([grid.reshape(2, -1) for grid in grids])
    anchors = points.shape[1]
    shape = {
        "plain": (width, anchors),
        "transposed": (anchors, width),
        "yolov5": (3 * anchors, width + 1),
        "end2end": (KEPT, 6 + extras),
    }[ending]
    outputs = declared("y", (batch, *shape))
    if task == "segment":
        outputs += ", " + declared("protos", (batch, extras, size[0] // 4, size[1] // 4))
    boxes = _TURNED if task == "obb" else _CORNERS if ending == "end2end" else _CENTRES
    nodes = " ".join([_HEAD, _MORE[task], boxes, _ENDINGS[ending]])

    def filters(count, side):
        values = random.normal(size=(count, 3, side, side))
        return np.float32((values - values.mean(axis=(1, 2, 3), keepdims=True)) * 2 / side)

    constants = {
        "w4": filters(extras, 4),
        "w16": filters(width, 16),
        "w32": filters(width, 32),
        "flat": [0, width, -1],
        "widths": [2, 2, CLASSES, extras],
        "points": np.float32(points[None]),
        "by_point": [0, 5, 3, -1],
        "point_widths": [2, 1],
        "flat_points": [0, 15, -1],
        "kept": [KEPT],
        "four": [1, 1, 4],
        "all_extras": [1, 1, extras],
        "one": np.float32(1),
        "twenty": np.float32(20),
    }
    used = {name: value for name, value in constants.items() if f", {name})" in nodes}
    model = parse(f"({declared('images', (batch, 3, *size))}) => ({outputs}) {{ {nodes} }}", **used)
    onnx.helper.set_model_props(model, metadata or {})
    onnx.save(model, path)
    return path


def write_rfdetr_seg(path):
    """Each query's mask is a filter of the image."""
    model = onnx.load(write_detr(path, "rfdetr"))
    filters = np.float32(np.random.default_rng(0).normal(size=(QUERIES, 3, 4, 4)))
    filters -= filters.mean(axis=(1, 2, 3), keepdims=True)
    graph = model.graph
    graph.initializer.append(onnx.numpy_helper.from_array(filters, "to_masks"))
    inputs = [graph.input[0].name, "to_masks"]
    graph.node.append(onnx.helper.make_node("Conv", inputs, ["masks"], strides=[4, 4]))
    sides = [one.dim_value // 4 for one in graph.input[0].type.tensor_type.shape.dim[2:]]
    graph.output.append(onnx.helper.make_tensor_value_info("masks", 1, [1, QUERIES, *sides]))
    onnx.save(model, path)
    return path
