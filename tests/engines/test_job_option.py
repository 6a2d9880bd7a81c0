"""Which engine a job gets."""

import logging
from dataclasses import replace

import pytest
from support.tiny_models import option_for, tiny_detector

from deployrt.backends.base import LoadRequest
from deployrt.chain import CANDIDATES
from deployrt.cuda import devices
from deployrt.ops.image.preprocessing import Preprocessing
from deployrt.ops.image.steps import NormalizeImage, PadStride, Permute, Resize
from deployrt.vision.job_option import ENDLESS, option_for_job
from deployrt.vision.loader import load_spec
from deployrt.vision.pipeline.inputs import Inputs

SHORT, LONG = 3, 5000


@pytest.fixture
def spec(trt_option, tmp_path):
    return load_spec(tiny_detector(tmp_path / "tiny.onnx"), trt_option())


def batch_for(spec, option, length):
    return option_for_job(spec, option, length).trt_option.requested_batch_size


def start(spec, option):
    CANDIDATES["tensorrt"].load(LoadRequest(spec.store, option, Inputs(spec).ranges())).close()


def test_a_long_job_builds_for_batches_and_a_short_one_then_builds_nothing(
    trt_option, builds, spec, caplog
):
    caplog.set_level(logging.INFO, "deployrt")
    option = trt_option()
    assert [batch_for(spec, option, n) for n in (SHORT, LONG, ENDLESS)] == [None, 16, 16]
    assert option.trt_option.requested_batch_size is None
    for length in (LONG, SHORT):
        start(spec, option_for_job(spec, option, length))
    assert len(builds) == 1 and "--batch-size 1 builds" in caplog.text


def test_a_saved_lone_engine_is_used_until_the_other_is_asked_for(trt_option, builds, spec, caplog):
    start(spec, trt_option())
    assert batch_for(spec, trt_option(), LONG) is None
    assert "--batch-size 16 builds" in caplog.text
    start(spec, option_for_job(spec, trt_option(max_batch_size=8), LONG))
    assert [batch_for(spec, trt_option(), n) for n in (SHORT, LONG)] == [None, 8]
    assert batch_for(spec, trt_option(max_batch_size=1), LONG) == 1
    assert batch_for(spec, trt_option(enable_fp16=True), LONG) == 16
    assert len(builds) == 2


@pytest.mark.parametrize("batch", [None, 4])
def test_a_named_engine_file_is_never_replaced(trt_option, spec, tmp_path, batch):
    named = {"serialize_file": tmp_path / "mine.trt"}
    start(spec, trt_option(max_batch_size=16))
    assert batch_for(spec, trt_option(**named), LONG) is None
    start(spec, trt_option(requested_batch_size=batch, **named))
    assert batch_for(spec, trt_option(**named), LONG) == batch


def test_no_batches_where_they_cannot_help(trt_option, spec, tmp_path, monkeypatch):
    assert batch_for(spec, option_for("openvino"), LONG) is None
    fixed = load_spec(tiny_detector(tmp_path / "two.onnx", batch=2), trt_option())
    assert batch_for(fixed, trt_option(), LONG) is None
    steps = (Resize((48, 96), True, 1), NormalizeImage((0,) * 3, (1,) * 3), Permute(), PadStride(8))
    varying = load_spec(tiny_detector(tmp_path / "any.onnx", size=("H", "W")), trt_option())
    varying = replace(varying, preprocessing=Preprocessing(steps))
    assert batch_for(varying, trt_option(), LONG) is None
    driver = devices.open_driver(0, "auto")
    monkeypatch.setattr(driver, "gpu", replace(driver.gpu, memory=1 << 25))
    assert batch_for(spec, trt_option(), LONG) is None
