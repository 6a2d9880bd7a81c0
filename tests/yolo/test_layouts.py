"""One network under every ending: the same boxes, or a refusal that is true."""

import pickle
import re
from dataclasses import replace

import cv2
import numpy as np
import onnx
import pytest
from support.graphs import parse
from support.tiny_models import assert_same_detections, blotches, option_for
from support.yolo_heads import CLASSES, write_yolo

import deployrt
from deployrt import ModelError, OptionError
from deployrt.formats.engine import EngineSource
from deployrt.formats.onnx import OnnxSource
from deployrt.vision.loader import identify, load_spec

IMAGE = blotches(64, 96)
NAMES = "{0: 'a', 1: 'b', 2: 'c'}"
EVERY_KEYWORD = [
    {},
    *({"num_classes": count} for count in (1, 2, 3, 6, 7)),
    *({"family": family} for family in ("YOLOv5", "YOLOv8")),
]


def detect(path, image=IMAGE, backend="onnxruntime", suppress=True, **keywords):
    with deployrt.load(path, option_for(backend), **keywords) as model:
        model.nms = replace(model.nms, multi_label=False)
        if not suppress:
            model.nms = replace(model.nms, method="none", keep_top_k=20)
        found = model.predict(image, 0.6)
    assert len(found) > 3
    return found


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return write_yolo(tmp_path_factory.mktemp("plain") / "plain.onnx")


@pytest.fixture(scope="module")
def expected(plain):
    return detect(plain)


@pytest.fixture
def write(tmp_path):
    return lambda *given, **keywords: write_yolo(tmp_path / "model.onnx", *given, **keywords)


@pytest.mark.parametrize(
    "metadata", [{}, {"task": "detect", "names": NAMES}], ids=["bare", "named"]
)
@pytest.mark.parametrize(
    "ending",
    [
        "transposed",
        "corners",
        "corners transposed",
        "deepstream",
        "deepstream by matrix",
        "deepstream centres",
    ],
)
def test_the_graph_shows_the_layout(ending, metadata, write, expected):
    assert_same_detections(detect(write(ending, **metadata)), expected)


@pytest.mark.parametrize("ending", ["transposed", "deepstream"])
def test_a_rewired_model_batches_pickles_and_exports(ending, write, expected, tmp_path):
    with deployrt.load(write(ending, batch="N"), option_for("openvino")) as model:
        model.nms = replace(model.nms, multi_label=False, score_threshold=0.6)
        exported = deployrt.export_model(model, tmp_path / "out.onnx", "onnxruntime")
        with pickle.loads(pickle.dumps(model)) as copy:
            assert_same_detections(copy.batch_predict([IMAGE[::-1], IMAGE])[1], expected)
    assert_same_detections(detect(exported.model_file), expected)


@pytest.mark.parametrize(("ending", "fields"), [("joined as rows", 3), ("objectness", 4)])
def test_one_row_a_cell_names_the_count_that_settles_it(ending, fields, write, expected):
    path = write(ending)
    with pytest.raises(ModelError, match=f"num_classes={fields - 1} if .* num_classes={fields} if"):
        load_spec(path)
    assert_same_detections(detect(path, num_classes=CLASSES), expected)
    assert_same_detections(detect(write(ending, names=NAMES)), expected)


# 30 rows are as many as the cells.
@pytest.mark.parametrize("kept", [20, 30])
def test_the_best_rows_are_not_taken_for_cells(kept, write, plain):
    path = write("top", kept=kept)
    assert "TopK" in identify(path)[1].reason
    found = detect(path)
    best = detect(plain, suppress=False)
    np.testing.assert_allclose(found.boxes_array[:20], best.boxes_array, atol=1e-3)
    assert found.label_ids[:20] == best.label_ids


def test_every_layout_that_a_refusal_names_works_or_is_vetoed(write, expected):
    path = write("deepstream", opaque=True)
    with pytest.raises(ModelError, match="several layouts") as refusal:
        load_spec(path, num_classes=1)
    assert set(re.findall('layout="(.*?)"', str(refusal.value))) == {
        "final_rows",
        "scored_rows",
        "yolov5",
        "yolov8_transposed",
    }
    with pytest.raises(ModelError, match="Pass num_classes="):
        load_spec(path, layout="scored_rows")
    assert_same_detections(detect(path, layout="scored_rows", num_classes=CLASSES), expected)
    with pytest.raises(ModelError, match="whole numbers, as class ids are"):
        detect(path, layout="yolov5")


@pytest.mark.parametrize(
    ("ending", "message"),
    [
        ("pose", "pose"),
        ("pose transposed", "pose"),
        ("top and more", "more than boxes"),
        ("top centres", "computes the boxes' centres"),
        ("yolox", "YOLOX.*undecoded"),
        ("yolox decoded", "YOLOX.*exp"),
    ],
)
def test_no_count_or_class_makes_another_head_a_detectors(ending, message, write):
    path = write(ending)
    for keywords in EVERY_KEYWORD:
        with pytest.raises(ModelError, match=message) as refusal:
            load_spec(path, **keywords)
        assert "num_classes" not in str(refusal.value)


@pytest.mark.parametrize(
    ("ending", "opaque", "keywords", "message"),
    [
        ("logits", False, {}, "scores run from -"),
        ("fractions", False, {}, "fractions of the image"),
        ("pose", True, {}, "scores run from -"),
        ("objectness", True, {"layout": "yolov8"}, "scores run from"),
    ],
)
def test_values_veto_a_layout_every_time(ending, opaque, keywords, message, write):
    path = write(ending, opaque=opaque)
    for load in (deployrt.load, deployrt.YOLOv8):
        with pytest.raises(ModelError, match=message):
            load(path, option_for("onnxruntime"), **keywords)


def test_a_class_id_beyond_the_names_is_a_veto(write):
    with pytest.raises(ModelError, match=r"gives [12] as a class id"):
        detect(write("top"), labels=["only"])


@pytest.mark.parametrize("backend", ["onnxruntime", "openvino"])
def test_a_grey_model_sees_what_opencv_makes_of_the_image(backend, write, plain, expected):
    path, grey = write(grey=True), cv2.cvtColor(IMAGE, cv2.COLOR_BGR2GRAY)
    assert_same_detections(detect(path, backend=backend), expected)
    assert_same_detections(detect(path, grey, backend), detect(plain, grey))


def test_an_engine_that_needs_rewiring_is_sent_to_its_onnx_file(write, tmp_path, monkeypatch):
    info = OnnxSource(write("transposed", names=NAMES)).describe()
    monkeypatch.setattr(EngineSource, "describe", lambda self: info)
    (tmp_path / "model.engine").write_bytes(b"ftrt, transposed")
    with pytest.raises(ModelError, match="Load the ONNX file that it was built from"):
        load_spec(tmp_path / "model.engine")


def test_a_layout_must_exist_and_fit(plain):
    for layout, message in (("yolov9", "one of yolov5, "), ("final_rows", r"returns y .*7, 30\]")):
        with pytest.raises(OptionError, match=message):
            load_spec(plain, layout=layout)


def sampling(tmp_path, layer):
    """Features that GridSample picks, and then a linear or a convolutional head."""
    model = parse(
        f"""(float[1,3,64,64] images) => (float[1,23,6] y) {{
            picked = GridSample(images, grid) made = {layer}(picked, w)
            y = Reshape(made, shape) }}""",
        16,
        grid=np.zeros((1, 23, 2, 2), np.float32),
        w=np.zeros((2, 2) if layer == "MatMul" else (3, 3, 1, 1), np.float32),
        shape=[1, 23, 6],
    )
    onnx.save(model, tmp_path / f"{layer}.onnx")
    return tmp_path / f"{layer}.onnx"


def test_a_transformer_is_known_by_its_graph_but_a_yolo_may_sample_too(tmp_path):
    assert load_spec(sampling(tmp_path, "Conv")).decoder.layout == "padded_rows"
    path = sampling(tmp_path, "MatMul")
    for load in (deployrt.load, deployrt.YOLOv8, deployrt.PPYOLOE):
        with pytest.raises(ModelError, match=r"RT-DETR.*deployrt\.Runtime"):
            load(path)
    deployrt.Runtime(option_for("onnxruntime", path)).close()


def test_boxes_apart_from_scores_get_no_advice_that_cannot_help(tmp_path):
    text = "(float[1,3,64,64] x) => (float[1,84,4] b, float[1,84,80] s) {b = Abs(x) s = Neg(x)}"
    onnx.save(parse(text), tmp_path / "model.onnx")
    with pytest.raises(ModelError, match="YOLO-NAS") as refusal:
        load_spec(tmp_path, num_classes=80)
    assert "num_classes" not in str(refusal.value)
