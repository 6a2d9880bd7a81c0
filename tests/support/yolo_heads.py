"""A YOLO of two convolutions a level, which ends as each exporter ends its graphs."""

import numpy as np
import onnx
from support.graphs import declared, parse

CLASSES = 3
_HEAD = """
    {levels}
    logits = Concat<axis=2>({flats})
    sides, classes = Split<axis=1>(logits, widths)
    reach = Softplus(sides)
    before, after = Split<axis=1>(reach)
    low = Sub(points, before) high = Add(points, after)
    both = Add(low, high) centre = Div(both, two) extent = Sub(high, low)
    in_cells = Concat<axis=1>(centre, extent) centres = Mul(in_cells, strides)
    ends = Concat<axis=1>(low, high) corners = Mul(ends, strides)
    scores = Sigmoid(classes)
    plain = Concat<axis=1>(centres, scores) cornered = Concat<axis=1>(corners, scores)
    centre_rows = Transpose<perm=[0,2,1]>(centres) corner_rows = Transpose<perm=[0,2,1]>(corners)
    score_rows = Transpose<perm=[0,2,1]>(scores)
    best = ReduceMax<axes=[2]>(score_rows) ids = ArgMax<axis=2>(score_rows) id = Cast<to=1>(ids)
"""
_TOP = """
    top, places = TopK<axis=1>(best, kept) wide = Tile(places, four)
    box = GatherElements<axis=1>({boxes}, wide) label = GatherElements<axis=1>(id, places)
    y = Concat<axis=2>(box, top, label{more})
"""
_RAW = "box_rows = Transpose<perm=[0,2,1]>(sides)"
# The output's last two sizes, with A for the anchors and K for the rows kept, and its nodes.
ENDINGS = {
    "plain": ((7, "A"), "y = Identity(plain)"),
    "transposed": (("A", 7), "y = Transpose<perm=[0,2,1]>(plain)"),
    "corners": ((7, "A"), "y = Identity(cornered)"),
    "corners transposed": (("A", 7), "y = Transpose<perm=[0,2,1]>(cornered)"),
    "joined as rows": (("A", 7), "y = Concat<axis=2>(centre_rows, score_rows)"),
    "objectness": (
        ("A", 8),
        "one = Pow(best, zero) y = Concat<axis=2>(centre_rows, one, score_rows)",
    ),
    "deepstream": (("A", 6), "y = Concat<axis=-1>(corner_rows, best, id)"),
    "deepstream by matrix": (
        ("A", 6),
        "box = MatMul(centre_rows, to_corners) y = Concat<axis=-1>(box, best, id)",
    ),
    "deepstream centres": (("A", 6), "y = Concat<axis=-1>(centre_rows, best, id)"),
    "top": (("K", 6), _TOP.format(boxes="corner_rows", more="")),
    "top centres": (("K", 6), _TOP.format(boxes="centre_rows", more="")),
    "top and more": (("K", 7), _TOP.format(boxes="corner_rows", more=", top")),
    "pose": ((11, "A"), "y = Concat<axis=1>(plain, sides)"),
    "pose transposed": (
        ("A", 11),
        "all = Concat<axis=1>(plain, sides) y = Transpose<perm=[0,2,1]>(all)",
    ),
    "yolox": (("A", 7), f"{_RAW} y = Concat<axis=2>(box_rows, score_rows)"),
    "yolox decoded": (("A", 7), f"{_RAW} box = Exp(box_rows) y = Concat<axis=2>(box, score_rows)"),
    "logits": ((7, "A"), "loud = Mul(classes, two) y = Concat<axis=1>(centres, loud)"),
    "fractions": ((7, "A"), "small = Div(centres, side) y = Concat<axis=1>(small, scores)"),
}


def write_yolo(
    path, ending="plain", size=(64, 96), kept=20, grey=False, opaque=False, batch=1, **metadata
):
    """``opaque`` hides how the output was made, as an engine does. The filters suit grey images:
    each weighs its three channels as OpenCV does."""
    strides = (16, 32)
    grids = [np.indices((size[0] // s, size[1] // s))[::-1].reshape(2, -1) for s in strides]
    steps = np.concatenate([np.full(g.shape[1], s) for g, s in zip(grids, strides, strict=True)])
    weights = {}
    for stride in strides:
        filters = np.random.default_rng(stride).normal(size=(7, 1, stride, stride))
        filters = (filters - filters.mean(axis=(2, 3), keepdims=True)) * 10 / stride
        colours = np.reshape([1] if grey else [0.299, 0.587, 0.114], (1, -1, 1, 1))
        weights[f"w{stride}"] = np.float32(filters * colours)
    head = _HEAD.format(
        levels=" ".join(
            f"c{s} = Conv<strides=[{s},{s}]>(images, w{s}) f{s} = Reshape(c{s}, flat)"
            for s in strides
        ),
        flats="f16, f32",
    )
    shape, nodes = ENDINGS[ending]
    shape = [{"A": steps.size, "K": kept}.get(each, each) for each in shape]
    image = declared("images", (batch, 1 if grey else 3, *size))
    text = f"({image}) => ({declared('y', (batch, *shape))}) {{ {head} {nodes} }}"
    model = parse(
        text,
        flat=[0, 7, -1],
        widths=[4, CLASSES],
        points=np.float32(np.hstack(grids)[None] + 0.5),
        strides=np.float32(steps[None, None]),
        to_corners=np.float32(np.kron([[1, 1], [-0.5, 0.5]], np.eye(2))),
        kept=[kept],
        four=[1, 1, 4],
        zero=np.float32(0),
        two=np.float32(2),
        side=np.float32(2 * max(size)),
        **weights,
    )
    if opaque:
        _hide(model)
    onnx.helper.set_model_props(model, metadata)
    onnx.save(model, path)
    return path


def _hide(model):
    """Compute the output in a branch, where nothing that walks the main graph looks."""
    graph = model.graph
    graph.node[-1].output[0] = "hidden"
    result = onnx.helper.make_tensor_value_info("hidden", onnx.TensorProto.FLOAT, None)
    branch = onnx.helper.make_graph(list(graph.node), "branch", [], [result])
    graph.initializer.append(onnx.numpy_helper.from_array(np.array(True), "always"))
    del graph.node[:]
    graph.node.append(
        onnx.helper.make_node("If", ["always"], ["y"], then_branch=branch, else_branch=branch)
    )
