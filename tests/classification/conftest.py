import numpy as np
import pytest
from support.backends import REAL_GPU, options_or_skip
from support.classifiers import tiny_classifier

import deployrt


@pytest.fixture(params=["openvino", "onnxruntime", "fake-tensorrt", *REAL_GPU])
def any_option(request, monkeypatch):
    return options_or_skip(request.param, monkeypatch)


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    return tiny_classifier(tmp_path_factory.mktemp("colours"))


@pytest.fixture(scope="session")
def model(folder):
    with deployrt.load(folder) as model:
        yield model


@pytest.fixture
def red():
    return np.full((40, 60, 3), (0, 40, 255), np.uint8)
