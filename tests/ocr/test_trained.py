"""The trained PP-OCR pipelines against PaddleOCR's results, and FastDeploy's classes on them."""

import json
import pickle

import numpy as np
import pytest
from support.backends import options_or_skip
from support.ocr import assert_matches, edits, expected_lines, page, trained_models
from support.tiny_models import option_for

import deployrt
from deployrt import ModelFormat
from deployrt.ops.text.regions import crop_line
from deployrt.vision import ocr
from deployrt.vision.loader import load_spec

# Between them: both formats, each place of a dictionary, an LSTM, and both backends.
CASES = [
    ("ppocr_v2_onnx", "onnxruntime", "form.png"),
    ("ppocr_v2_paddle", "openvino", "form.png"),
    ("ppocr_v4_paddle", "onnxruntime", "long_line.png"),
    ("ppocr_v5_onnx", "openvino", "chinese_english.png"),
    ("ppocr_v6_onnx", "onnxruntime", "long_line.png"),
]
V4 = "ppocr_v4_onnx"


@pytest.fixture(scope="module")
def models(shared, tmp_path_factory):
    names = [V4, *(name for name, _, _ in CASES)]
    return trained_models(shared, tmp_path_factory.mktemp("ocr"), *names)


def quick(backend):
    return option_for(backend, compare_backends=False)


@pytest.fixture(scope="module")
def v4(models):
    with deployrt.load(models / V4, quick("onnxruntime"), task="ocr") as model:
        yield model


@pytest.mark.parametrize(("name", "backend", "file"), CASES)
def test_a_page_reads_as_in_paddleocr(shared, models, name, backend, file):
    with deployrt.load(models / name, quick(backend)) as model:
        assert_matches(model.predict(page(shared, file)), expected_lines(shared, name)[file])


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
        for file, lines in expected_lines(shared, name).items():
            assert_matches(model.predict(page(shared, file)), lines)
