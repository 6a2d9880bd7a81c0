"""The NMS in YOLOv7's and Ultralytics' graphs: cut off where ours equals it, and else kept."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from support.graphs import run
from support.networks import parse, save
from support.tiny_models import option_for

import deployrt
from deployrt.export import export_model
from deployrt.vision.loader import load_spec

# The head is the image's own values, so a random image gives random boxes and scores.
V7 = """g (float[1, 3, 32, 32] images) => (float[M, 7] out) {
    flat = Reshape(images, table)
    head = Mul(flat, gains)
    box, object, classes = Split <axis=2> (head, parts)
    scores = Mul(classes, object)
    corners = MatMul(box, to_corners)
    best = ReduceMax <axes=[2]> (scores)
    id = ArgMax <axis=2> (scores)
    label = Cast <to=1> (id)
    offset = Mul(label, side)
    apart = Add(corners, offset)
    by_class = Transpose <perm=[0, 2, 1]> (best)
    picked = NonMaxSuppression(apart, by_class, most, iou, least)
    n, zeros, anchor = Split <axis=1> (picked)
    place = Concat <axis=1> (n, anchor)
    image = Cast <to=1> (n)
    fields = Concat <axis=2> (corners, label, best)
    kept = GatherND(fields, place)
    out = Concat <axis=1> (image, kept)
}"""
ULTRALYTICS = """g (float[1, 3, 32, 32] images) => (float[1, 40, 6] out) {
    flat = Reshape(images, table)
    scaled = Mul(flat, gains)
    head = MatMul(scaled, with_corners)
    corners, scores = Split <axis=2> (head)
    best = ReduceMax <axes=[2]> (scores)
    id = ArgMax <axis=2> (scores)
    label = Cast <to=1> (id)
    fields = Concat <axis=2> (corners, best, label)
    score = Gather <axis=2> (best, zero)
    passes = Greater(score, least)
    found = NonZero(passes)
    places = Transpose(found)
    entrants = GatherND(fields, places)
    rows = Unsqueeze(entrants, first)
    boxes, kept_scores, kept_labels = Split <axis=2> (rows, columns)
    small = Div(boxes, side)
    apart = Add(small, kept_labels)
    by_class = Transpose <perm=[0, 2, 1]> (kept_scores)
    picked = NonMaxSuppression(apart, by_class, every, iou)
    order = Gather <axis=1> (picked, two)
    chosen = Gather(entrants, order)
    longer = Pad(chosen, room)
    padded = Slice(longer, first, most)
    out = Unsqueeze(padded, first)
}"""
TO_CORNERS = np.array([[1, 0, 1, 0], [0, 1, 0, 1], [-0.5, 0, 0.5, 0], [0, -0.5, 0, 0.5]])
UNTIED = np.linspace(0.99, 1, 512)[:, None]  # Pixels have too few values for scores to differ.
CONSTANTS = {
    "table": [1, 384, 8],
    "gains": UNTIED[:384] * [32, 32, 12, 12, 1, 1, 1, 1],
    "parts": [4, 1, 3],
    "columns": [4, 1, 1],
    "to_corners": TO_CORNERS,
    "with_corners": np.block([[TO_CORNERS, np.zeros((4, 4))], [np.zeros((4, 4)), np.eye(4)]]),
    "side": 32.0,
    "most": [40],
    "every": [2**63 - 1],
    "iou": [0.1],
    "least": [0.7],
    "room": [0, 0, 40, 0],
    "first": [0],
    "zero": 0,
    "two": 2,
}
ONE_CLASS = {"table": [1, 512, 6], "gains": UNTIED * [32, 32, 12, 12, 1, 1], "parts": [4, 1, 1]}


def write(path, text, change=("", ""), **constants):
    assert change[0] in text
    proto = parse(text.replace(*change))
    read = {name for node in proto.graph.node for name in node.input}
    for name, value in (CONSTANTS | constants).items():
        array = np.array(value)
        array = array.astype(np.float32) if array.dtype.kind == "f" else array
        proto.graph.initializer.extend([numpy_helper.from_array(array, name)] * (name in read))
    return save(proto, path / "model.onnx")


@pytest.mark.parametrize(
    ("text", "changes"),
    [
        (V7, {}),
        (V7, {"side": 0.0}),
        # At an offset of 32, the graph lets boxes that overhang opposite corners meet.
        (V7, {"least": [0.1], "most": [900], "side": 64.0}),
        (V7, {"change": ("Mul(classes, object)", "Identity(object)"), **ONE_CLASS}),
        (ULTRALYTICS, {}),
        (ULTRALYTICS, {"least": [0.97]}),
        (ULTRALYTICS, {"change": ("Add(small, kept_labels)", "Identity(small)")}),
    ],
    ids=["v7", "v7 agnostic", "v7 low", "v7 one class", "padded", "few", "agnostic"],
)
def test_results_equal_the_graphs_own(text, changes, tmp_path):
    path, option = write(tmp_path, text, **changes), option_for("onnxruntime")
    image = np.random.default_rng(1).integers(256, size=(32, 32, 3), dtype=np.uint8)
    with deployrt.load(path, option) as model:
        assert model.spec.decoder.candidates
        result = model.predict(image)
        (rows,) = run(onnx.load(path), {"images": model.spec.preprocessing.run(image)[None]})
    rows = rows[:, [1, 2, 3, 4, 6, 5]] if rows.ndim == 2 else rows[0, rows[0, :, 4] > 0]
    rows[:, :4] = rows[:, :4].clip(0, 32)
    ours = np.column_stack([result.boxes, result.scores, result.label_ids])
    assert len(rows) > 10
    np.testing.assert_allclose(sorted(ours.tolist()), sorted(rows.tolist()), atol=1e-4)


@pytest.mark.parametrize(
    ("text", "changes"),
    [
        (V7, {"side": 16.0}),
        (V7, {"change": ("ArgMax <axis=2>", "ArgMax <axis=2, select_last_index=1>")}),
        (V7, {"change": ("NonMaxSuppression", "NonMaxSuppression <center_point_box=1>")}),
        (V7, {"change": ("Add(corners, offset)", "Add(box, offset)")}),
        (V7, {"change": ("(corners, label, best)", "(corners, label, object)")}),
        (V7, {"change": ("Mul(classes, object)", "Min(classes, object)")}),
        (ULTRALYTICS, {"change": ("Div(boxes, side)", "Mul(boxes, side)")}),
        (ULTRALYTICS, {"change": ("Gather(entrants, order)", "Identity(entrants)")}),
        (ULTRALYTICS, {"change": ("Greater(score, least)", "Greater(least, score)")}),
    ],
    ids=["overlap", "ties", "centres", "boxes", "scores", "operator", "scale", "unused", "filter"],
)
def test_any_other_tail_stays(text, changes, tmp_path):
    assert load_spec(write(tmp_path, text, **changes)).decoder.is_final


def test_the_graphs_settings_are_scored_and_final_rows_keeps_it_whole(tmp_path):
    spec = load_spec(path := write(tmp_path, ULTRALYTICS))
    assert spec.decoder.settings_for(spec, "score", {}) == spec.settings
    assert load_spec(path, layout="final_rows").decoder.is_final


@pytest.mark.parametrize("side", [32.0, 0.0])
def test_an_export_keeps_the_files_outputs(side, tmp_path):
    path, option = write(tmp_path, V7, side=side), option_for("onnxruntime")
    done = export_model(path, tmp_path / "out.onnx", target="onnxruntime")
    assert [one.shape for one in done.outputs] == [(-1, 7)]
    with deployrt.load(done.model_file, option) as model:
        assert len(model.predict(np.full((32, 32, 3), 255, np.uint8)))
    assert load_spec(path).settings.to_json().get("agnostic", False) == (side == 0)
