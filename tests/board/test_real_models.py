"""Each family's bundle, on Python 3.6 with ONNX Runtime 1.10."""

import cv2
import pytest
from board.bundles import printed_rows, run
from support.parity import assert_parity, expected_rows
from support.tiny_models import option_for

import deployrt
from deployrt.export.bundle import export_bundle

PHOTO = "000000014439"


@pytest.mark.parametrize(
    "name",
    [
        "ppyoloe_small",
        "ppyolo_dcn_small",
        "picodet_s_trained",
        "yolov5n_trained",
        "yolov5n_person_trained",
        "yolov8n_trained",
    ],
)
def test_ends_in_the_right_boxes(name, python36, shared, tmp_path):
    model, photo = shared / "models" / name, (shared / "images" / f"{PHOTO}.jpg").absolute()
    bundle = export_bundle(model, tmp_path / "bundle", "tensorrt-8.2", device="jetson-nano")
    assert not bundle.notes  # So TensorRT 8.0 has each of its operators.
    flags = "--image", photo, "--device", "gpu", "--use_trt", "True"
    done = run(python36, bundle.folder / "infer.py", *flags, cwd=tmp_path)

    if (model / "expected.npz").exists():
        (expected,) = expected_rows(model / "expected.npz", PHOTO)
    else:
        with deployrt.load(model, option_for("onnxruntime")) as detector:
            expected = detector.predict(photo)
    assert assert_parity(printed_rows(done), expected, bundle.nms).matched > 5
    assert "Using ONNX Runtime, because TensorRT cannot be imported" in done.stderr
    assert cv2.imread(str(tmp_path / "visualized_result.jpg")).shape == (404, 640, 3)
