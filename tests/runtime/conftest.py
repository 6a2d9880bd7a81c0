import pytest
from support.backends import REAL_GPU, options_or_skip
from support.tiny_models import tiny_detector

import deployrt

REAL_TENSORRT = [one for one in REAL_GPU if one.values[0].startswith("tensorrt")]


@pytest.fixture(params=["openvino", "onnxruntime", "fake-tensorrt", *REAL_GPU])
def any_option(request, monkeypatch):
    return options_or_skip(request.param, monkeypatch)


@pytest.fixture(params=["fake-tensorrt", *REAL_GPU])
def gpu_option(request, monkeypatch):
    return options_or_skip(request.param, monkeypatch)


@pytest.fixture(params=["fake-tensorrt", *REAL_TENSORRT])
def trt_option(request, monkeypatch):
    """Only TensorRT takes ``max_batch_size``."""
    return options_or_skip(request.param, monkeypatch)


@pytest.fixture(scope="session")
def detector_file(tmp_path_factory):
    return tiny_detector(tmp_path_factory.mktemp("tiny") / "tiny.onnx")


@pytest.fixture
def model(any_option, detector_file):
    with deployrt.YOLOv8(detector_file, any_option()) as model:
        yield model


@pytest.fixture
def gpu_model(gpu_option, detector_file):
    with deployrt.YOLOv8(detector_file, gpu_option()) as model:
        yield model


@pytest.fixture(scope="session")
def cpu_model(detector_file):
    with deployrt.YOLOv8(detector_file) as model:
        yield model
