"""The real models through the fused path, against their training frameworks' detections.

The TensorRT engines take many minutes to build: set DEPLOYRT_TEST_CACHE to keep them.
"""

from dataclasses import replace

import pytest
from support.backends import TIMINGS, options_or_skip
from support.parity import FP16_TOLERANCE, assert_parity, expected_by_stem

import deployrt

FP16 = {"enable_fp16": True, "timing_cache_file": TIMINGS}
FP32 = {"enable_fp16": False}
MODELS = {  # With the TensorRT settings of those that it builds.
    "ppyoloe_plus_s": FP16,
    "ppyolo_dcn_small": FP32,
    "ppyoloe_small": FP32,
    "picodet_s_trained": None,
    "yolov8n_trained": FP16,
    "yolov5n_person_trained": FP16,
}
CASES = [
    ("ppyolo_dcn_small", "fake-tensorrt"),
    ("ppyoloe_small", "fake-tensorrt"),
    ("yolov5n_person_trained", "fake-tensorrt"),
    *(
        pytest.param(name, f"{backend}+{driver}", marks=pytest.mark.gpu)
        for name in MODELS
        for backend in ("tensorrt", "onnxruntime-cuda")
        for driver in ("cuda-bindings", "pycuda")
        if MODELS[name] or backend != "tensorrt"
    ),
]


@pytest.mark.timeout(3600)
@pytest.mark.parametrize(("name", "backend"), CASES)
def test_detections(shared, monkeypatch, name, backend):
    folder = shared / "models" / name
    settings = MODELS[name] if backend.startswith("tensorrt") else {}
    expected = expected_by_stem(folder)
    if backend == "fake-tensorrt":
        expected = dict([next(iter(expected.items()))])
    images = [shared / "images" / f"{stem}.jpg" for stem in expected]
    with deployrt.load(folder, options_or_skip(backend, monkeypatch)(**settings)) as model:
        assert "on the GPU" in model.pipeline
        if name.startswith("yolo"):
            model.nms = replace(
                model.nms, iou_threshold=0.7 if "v8" in name else 0.45, multi_label=False
            )
        results = [model.predict(image) for image in images]
        assert model.batch_predict(images) == results
        tolerance = FP16_TOLERANCE if settings.get("enable_fp16") else {}
        for result, rows in zip(results, expected.values(), strict=True):
            parity = assert_parity(result, rows, model.nms, **tolerance)
            print(name, model.report.chosen, parity)
            assert parity.matched


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("name", "target", "nms"),
    [
        ("ppyoloe_small", "tensorrt-8.5", "trt-plugin"),
        ("ppyoloe_small", "tensorrt-8.2", "trt-plugin"),
        ("ppyoloe_small", "tensorrt-8.5", "onnx"),
        ("ppyolo_dcn_small", "tensorrt-8.2", "none"),
        ("ppyolo_dcn_small", "tensorrt-8.5", "onnx"),
        ("yolov8n_trained", "tensorrt-10", "trt-plugin"),
    ],
)
def test_tensorrt_parses_exports(shared, tmp_path, name, target, nms):
    options_or_skip("tensorrt")
    from deployrt.cuda.tensorrt import load_tensorrt

    library = load_tensorrt()
    if not library.has_fp16_flag:
        pytest.skip("needs a GPU with TensorRT 8.5 to 10, which have these plugins")
    deployrt.export_model(shared / "models" / name, tmp_path / "m.onnx", target, nms)
    builder = library.trt.Builder(library.log)
    network = builder.create_network(1)
    parser = library.trt.OnnxParser(network, library.log)
    parsed = parser.parse((tmp_path / "m.onnx").read_bytes())
    assert parsed, [str(parser.get_error(index)) for index in range(parser.num_errors)]
