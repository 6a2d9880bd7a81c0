"""Scenes of coloured squares, and a network that finds them, so that true counts are known."""

import numpy as np
from onnx.helper import make_node
from support.tiny_models import save_model

SIDE, SQUARE = 128, 24
LABELS = ("red", "green", "blue")
_ANCHORS = 336  # As many as YOLOv8 has at this size.


def scene(**centres):
    """A square of each colour named, at (x, y) or (x, y, score)."""
    pixels = np.zeros((SIDE, SIDE, 3), np.uint8)
    for colour, (x, y, *score) in centres.items():
        rows, columns = (slice(max(n - SQUARE // 2, 0), n + SQUARE // 2) for n in (y, x))
        pixels[rows, columns, 2 - LABELS.index(colour)] = 255 * (score or [0.9])[0]
    return pixels


def square_finder(path):
    """A YOLOv8 head with a box for each colour, which scores that colour's mean level."""
    places = np.arange(SIDE, dtype=np.float32) + 0.5
    weights = {
        "dim": np.float32(0.2),
        "tiny": np.float32(1e-6),
        "xs": places,
        "ys": places[:, None],
        "square": np.full((1, 2, 3), SQUARE, np.float32),
        "classes": np.eye(3, dtype=np.float32),
        "axes": np.array([2, 3]),
        "row": np.array([1, 1, 3]),
        "pads": np.array([0, 0, 0, 0, 0, _ANCHORS - 3]),
    }
    nodes = [
        make_node("Conv", ["images", "same"], ["levels"]),
        make_node("Greater", ["levels", "dim"], ["is_lit"]),
        make_node("Cast", ["is_lit"], ["lit"], to=1),
        make_node("ReduceSum", ["lit", "axes"], ["count"]),
        make_node("Add", ["count", "tiny"], ["area"]),
    ]
    for name in ("xs", "ys", "levels"):
        nodes += [
            make_node("Mul", ["lit", name], [f"lit_{name}"]),
            make_node("ReduceSum", [f"lit_{name}", "axes"], [f"sum_{name}"]),
            make_node("Div", [f"sum_{name}", "area"], [f"mean_{name}"]),
            make_node("Reshape", [f"mean_{name}", "row"], [f"row_{name}"]),
        ]
    nodes += [
        make_node("Mul", ["row_levels", "classes"], ["scores"]),
        make_node("Concat", ["row_xs", "row_ys", "square", "scores"], ["rows"], axis=1),
        make_node("Pad", ["rows", "pads"], ["output0"]),
    ]
    same = np.eye(3, dtype=np.float32).reshape(3, 3, 1, 1)
    shapes = {"images": [1, 3, SIDE, SIDE]}, {"output0": [1, 7, _ANCHORS]}
    return save_model(path, nodes, *shapes, same=same, **weights)
