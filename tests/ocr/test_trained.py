"""The trained PP-OCR pipelines against PaddleOCR's results, and FastDeploy's classes on them."""

import fnmatch
import json
import os
import pickle
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest
from support.backends import options_or_skip
from support.file_server import mirror, tar_of, tree
from support.ocr import assert_matches, edits, expected_lines, page, trained_models
from support.tiny_models import option_for

import deployrt
from deployrt import ModelFormat
from deployrt.backends.base import LoadRequest
from deployrt.backends.tensorrt import rtx
from deployrt.backends.tensorrt.build import build_plan
from deployrt.backends.tensorrt.recipe import make_recipe
from deployrt.cuda.tensorrt import load_tensorrt
from deployrt.ops.text.regions import crop_line
from deployrt.vision import ocr
from deployrt.vision.loader import load_spec
from deployrt.vision.pipeline.device import why_not_fused
from deployrt.vision.pipeline.inputs import Inputs

V4 = "ppocr_v4_onnx"
# Between them: both formats, each place of a dictionary, an LSTM, and both backends.
CASES = [
    ("ppocr_v2_onnx", "onnxruntime", "long_line.png"),
    ("ppocr_v4_paddle", "onnxruntime", "long_line.png"),
    ("ppocr_v5_onnx", "openvino", "chinese_english.png"),
]
# The first names both its height and its width "?".
GRAPHS = ["v3_onnx/*det*", "v4_paddle/*cls*", "v2_paddle/*rec*", "v4_paddle/*rec*"]
if os.environ.get("DEPLOYRT_TEST_OCR_ALL"):  # Every page and graph, which takes minutes.
    NAMES = [*(f"v{one}_onnx" for one in "23456"), "v2_paddle", "v4_paddle", "v4_onnx_no_cls"]
    CASES = [(f"ppocr_{name}", on, "*") for name in NAMES for on in ("openvino", "onnxruntime")]
    GRAPHS += [f"{name}/*det*" for name in ("v4_onnx", "v4_paddle", "v5_onnx", "v6_onnx")]
    GRAPHS += [f"v{one}_onnx/*cls*" for one in "245"] + [f"v{one}_onnx/*rec*" for one in "23456"]


@pytest.fixture(scope="module")
def models(shared, tmp_path_factory):
    return trained_models(shared, tmp_path_factory.mktemp("ocr"))


def quick(backend):
    return option_for(backend, compare_backends=False, cpu_thread_num=1)


@pytest.fixture(scope="module")
def v4(models):
    with deployrt.load(models / V4, quick("onnxruntime"), task="ocr") as model:
        yield model


@pytest.mark.parametrize(("name", "backend", "pattern"), CASES)
def test_pages_read_as_in_paddleocr(shared, models, name, backend, pattern):
    expected = expected_lines(shared, name)
    images = {file: page(shared, file) for file in fnmatch.filter(expected, pattern)}
    with deployrt.load(models / name, quick(backend)) as model:
        results = [model.predict(image) for image in images.values()]
        assert len(results) == 1 or model.batch_predict(images.values()) == results
    assert results
    for file, result in zip(images, results, strict=True):
        assert_matches(result, expected[file])


def test_an_official_name_loads_its_four_downloads(shared, models):
    files = models / "ppocr_v2_paddle"
    with mirror() as server:
        server.files["ppocr_keys_v1.txt"] = (files / "ppocr_keys_v1.txt").read_bytes()
        for folder in filter(Path.is_dir, files.iterdir()):
            name = folder.name.replace("v4", "v2")
            packed = {f"{name}/{file}": data for file, data in tree(folder).items()}
            server.files[f"{name}.tar"] = tar_of(packed, "w")
        with deployrt.load("ch_PP-OCRv2", quick("openvino")) as model:
            result = model.predict(page(shared, "form.png"))
    assert_matches(result, expected_lines(shared, files.name)["form.png"])


@pytest.mark.parametrize("pattern", GRAPHS)
def test_tensorrt_rtx_builds_one_engine_for_every_size(models, monkeypatch, pattern):
    pytest.importorskip("tensorrt_rtx")
    if not (library := load_tensorrt()).is_rtx:
        pytest.skip("the installed TensorRT hides TensorRT-RTX")
    monkeypatch.setattr(rtx, "CAPABILITY", "SM86")  # There is no current GPU.
    (path,) = models.glob(f"ppocr_{pattern}")
    spec, option = load_spec(path), option_for("tensorrt", optimization_level=0)
    option.trt_option.max_batch_size = 1 if "det" in pattern else 8
    assert why_not_fused(spec) is None
    recipe = make_recipe(LoadRequest(spec.store, option, Inputs(spec).ranges()), library, "any")
    assert build_plan(recipe, nullcontext(), "of a test")[1:4] == b"trt"


def test_a_batch_keeps_the_reading_order_and_a_blank_page_has_no_line(shared, v4):
    receipt, blank = v4.batch_predict([page(shared, "receipt.png"), page(shared, "blank.png")])
    assert_matches(receipt, expected_lines(shared, V4)["receipt.png"])
    assert (blank.boxes, blank.text, str(blank)) == ([], [], "No Results!")


def test_a_long_line_stays_upright_and_one_past_the_widest_input_is_whole(shared, v4):
    image = page(shared, "misturned.png")
    truth = json.loads((shared / "zoo/ocr/pages/truth.json").read_text("utf-8"))["misturned.png"]
    result = v4.predict(image)
    assert edits(result.text[0], truth[0]["text"]) <= 2
    _, classifier, recognizer = v4.parts
    line = crop_line(image, result.boxes[0])
    assert classifier.predict(line[::-1, ::-1]).cls_labels == [1]
    twice = np.hstack([line, line])
    assert twice.shape[1] / twice.shape[0] * 48 > 4000
    assert edits(recognizer.predict(twice).text[0], truth[0]["text"] * 2) <= 4


def test_each_part_is_recognised_alone(models):
    families = {"det": "TextDetector", "cls": "DirectionClassifier", "rec": "TextRecognizer"}
    for folder in ("ppocr_v2_onnx", "ppocr_v4_paddle", "ppocr_v5_onnx"):
        for path in (models / folder).iterdir():
            for word in filter(path.name.__contains__, families):
                assert load_spec(path).family == families[word]


def test_fastdeploys_classes(shared, models):
    det, rec, cls = sorted((models / V4).iterdir())
    given = {"runtime_option": quick("onnxruntime"), "model_format": ModelFormat.ONNX}
    keys = models / "ppocr_v2_onnx/ppocr_keys_v1.txt"  # With CRLF.
    det, cls = ocr.DBDetector(det, "", **given), ocr.Classifier(cls, "", **given)
    rec = ocr.Recognizer(rec, "", keys, **given)
    image = page(shared, "receipt.png")[:130]
    with ocr.PPOCRv4(det_model=det, cls_model=cls, rec_model=rec) as model:
        assert (det.max_side_len, det.det_db_score_mode, cls.cls_thresh) == (960, "slow", 0.9)
        assert (cls.cls_image_shape, rec.rec_image_shape) == ([3, 48, 192], [3, 48, 320])
        result = model.predict(input_image=image)
        assert [text.replace(" ", "") for text in result.text] == [
            "CORNERMARKET",
            "48HarbourStreet",
        ]
        assert det.predict(image).boxes == result.boxes[::-1]
        line = crop_line(image, result.boxes[0])
        assert cls.batch_predict([line, line[::-1, ::-1]]).cls_labels == [0, 1]
        assert rec.batch_predict([line, line]).text == rec.predict(line).text * 2

        tensors, sizes = ocr.DBDetectorPreprocessor().run([image])
        maps = det.runtime.infer({"x": tensors[0].numpy()})
        assert ocr.DBDetectorPostprocessor().run(maps, sizes) == [result.boxes[::-1]]
        steps = rec.runtime.infer({"x": ocr.RecognizerPreprocessor().run([line])[0].numpy()})
        assert ocr.RecognizerPostprocessor(keys).run(steps)[0] == rec.predict(line).text

        det.postprocessor.det_db_box_thresh = 1.0
        assert model.predict(image).text == []
        assert pickle.loads(pickle.dumps(model.spec)).keywords["det_db_box_thresh"] == 1.0


@pytest.mark.gpu
@pytest.mark.parametrize("name", [V4, "ppocr_v2_onnx"])
def test_on_onnxruntime_cuda(shared, tmp_path, name):
    option = options_or_skip("onnxruntime-cuda+cuda-bindings")()
    with deployrt.load(trained_models(shared, tmp_path, name) / name, option) as model:
        assert all("on the GPU" in part.pipeline for part in model.parts)
        assert [part.max_batch for part in model.parts] == [1, 8, 8]
        for file, lines in expected_lines(shared, name).items():
            assert_matches(model.predict(page(shared, file)), lines)
