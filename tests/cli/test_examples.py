import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from support.parity import assert_parity, expected_rows

from deployrt.vision.loader import load_spec

EXAMPLES = Path(__file__).parents[2] / "examples"


def printed_rows(ran):
    """Corners, score and class."""
    assert ran.code == 0, ran.err
    header, *lines = ran.out.splitlines()
    assert header == "DetectionResult: [xmin, ymin, xmax, ymax, score, label_id]"
    return np.array([line.split(",") for line in lines if "," in line], np.float32)


@pytest.mark.parametrize(
    ("script", "name"),
    [("ppyoloe", "ppyoloe_crn_l_300e_coco"), ("ppyolo", "ppyolo_r50vd_dcn_1x_coco")],
)
def test_asking_for_tensorrt_with_no_gpu_ends_in_the_right_boxes(
    python, shared, here, monkeypatch, script, name
):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    shutil.unpack_archive(shared / "models" / f"{name}.tgz", here)
    shutil.copy(shared / "images" / "000000014439.jpg", here)
    words = f"--model_dir {name} --image 000000014439.jpg --device gpu --use_trt True"
    ran = python(EXAMPLES / f"infer_{script}.py", *words.split())

    rows = printed_rows(ran)[:, [5, 4, 0, 1, 2, 3]]
    (expected,) = expected_rows(here / name / "expected.npz", "000000014439")
    assert_parity(rows, expected, load_spec(name).settings)
    assert ran.err.count("not on tensorrt") == 1 and "- onnxruntime-cuda: " in ran.err
    assert cv2.imread("visualized_result.jpg").shape == (404, 640, 3)
    shutil.rmtree(name)


def test_with_no_arguments_it_fetches_the_model_and_uses_the_bundled_photo(
    python, picodet, server, here, monkeypatch
):
    monkeypatch.setenv("DEPLOYRT_CACHE_DIR", str(here / "cache"))
    packed = shutil.make_archive("packed", "gztar", picodet.parent, picodet.name)
    server.files["picodet_l_320_coco_lcnet.tgz"] = Path(packed).read_bytes()
    rows = printed_rows(python(EXAMPLES / "infer_picodet.py"))
    cup = 41
    assert cup in rows[rows[:, 4] > 0.5, 5]
    assert cv2.imread("visualized_result.jpg").shape == (400, 600, 3)


@pytest.mark.parametrize("family", ["yolov5", "yolov8"])
def test_yolo(python, shared, server, here, monkeypatch, family):
    monkeypatch.setenv("DEPLOYRT_CACHE_DIR", str(here / "cache"))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    folder = shared / "models" / f"{family}n_trained"
    server.files[f"{family}s.onnx"] = (folder / "model.onnx").read_bytes()
    ran = python(EXAMPLES / f"infer_{family}.py", "--image", shared / "images/bus.jpg", "--use_trt")
    expected = json.loads((folder / "expected.json").read_text())["detections"]["bus"]
    rows, expected = printed_rows(ran)[:4], np.array(expected[:4])
    np.testing.assert_allclose(rows[:, :4], expected[:, :4], atol=0.5)
    np.testing.assert_allclose(rows[:, 4:], expected[:, 4:], atol=0.002)
    assert "not on tensorrt" in ran.err


def test_a_mistyped_folder_is_not_downloaded(python, server):
    ran = python(EXAMPLES / "infer_ppyoloe.py", "--model_dir", "ppyoloe_crn_l_300e_coco")
    assert ran.code != 0 and "ModelError" in ran.err and not server.requests
