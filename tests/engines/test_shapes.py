from dataclasses import replace

import numpy as np
import pytest
from onnx import helper
from support.tiny_models import (
    assert_same_detections,
    blotches,
    save_model,
    scaling_model,
    tiny_detector,
)

import deployrt
from deployrt.errors import InputError, NoBackendError, OptionError
from deployrt.ops.image.preprocessing import Preprocessing
from deployrt.ops.image.steps import NormalizeImage, PadStride, Permute, Resize
from deployrt.vision.detection.model import Detector
from deployrt.vision.loader import load_spec


def numbers(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


def test_a_new_shape_never_builds(trt_option, builds, tmp_path):
    option = trt_option(scaling_model(tmp_path / "m.onnx", shape=("N", 3, "H", "W")))
    option.set_trt_input_shape("x", [1, 3, 32, 32], [1, 3, 64, 64], [2, 3, 96, 64])
    with deployrt.Runtime(option) as runtime, runtime.clone() as twin:
        for shape in [(1, 3, 64, 64), (2, 3, 96, 64), (5, 3, 32, 40), (1, 3, 64, 64)]:
            for one in (runtime, twin):
                np.testing.assert_array_equal(
                    one.infer({"x": numbers(*shape)})[0], numbers(*shape) * 2
                )
        with pytest.raises(
            InputError, match=r"'x'.*\[1, 3, 97, 64\].*\[1, 3, 32, 32\] to \[2, 3, 96"
        ):
            runtime.infer({"x": numbers(1, 3, 97, 64)})
        assert runtime.infer({"x": numbers(1, 3, 32, 32)})[0].shape == (1, 3, 32, 32)
    assert len(builds) == 1


def test_an_unknown_range_is_asked_for(trt_option, builds, tmp_path):
    with pytest.raises(NoBackendError, match=r"set_shape\('x'"):
        deployrt.Runtime(trt_option(scaling_model(tmp_path / "m.onnx", shape=(1, 3, "H", "W"))))
    assert not builds


def test_a_range_that_contradicts_the_model_raises_at_once(trt_option, tmp_path):
    option = trt_option(scaling_model(tmp_path / "m.onnx"), strict=False)
    option.set_trt_input_shape("x", [1, 3, 16, 16])
    with pytest.raises(OptionError, match="'x' contradicts"):
        deployrt.Runtime(option)


def test_the_profile_follows_keep_ratio_preprocessing(trt_option, builds, tmp_path):
    steps = (Resize((48, 96), True, 1), NormalizeImage((0,) * 3, (1,) * 3), Permute(), PadStride(8))
    file = tiny_detector(tmp_path / "t.onnx", size=("H", "W"))
    spec = replace(load_spec(file, trt_option()), preprocessing=Preprocessing(steps))
    sizes = [
        (60, 100),
        (100, 60),
        (70, 70),
        (9, 500),
        (60, 100),
        *((40, n) for n in range(8, 80, 8)),
    ]
    images = [blotches(*size) for size in sizes]
    with Detector(spec, trt_option()) as model, Detector(spec) as cpu:
        for result, image in zip(model.batch_predict(images), images, strict=True):
            assert_same_detections(result, cpu.predict(image))
    assert len(builds) == 1


@pytest.mark.parametrize(("exported", "asked"), [("N", 4), (4, None), (1, 4)])
def test_a_batch_above_the_maximum_is_split(trt_option, builds, tmp_path, exported, asked):
    file = tiny_detector(tmp_path / "t.onnx", batch=exported)
    images = [blotches(seed=seed) for seed in range(5)]
    with deployrt.YOLOv8(file, trt_option(requested_batch_size=asked)) as model:
        results = model.batch_predict(images)
        assert len({str(result) for result in results}) == 5
        for result, image in zip(results, images, strict=True):
            assert_same_detections(result, model.predict(image))
        first, *copies = model.batch_predict(images[:1] * 4)
        assert all(copy == first for copy in copies)
    assert len(builds) == 1


def test_integer_tensors_keep_their_type(trt_option, tmp_path):
    node = helper.make_node("Gather", ["table", "i"], ["y"])
    tensors = {"i": ([2], "int64")}, {"y": ([2], "int64")}
    file = save_model(tmp_path / "m.onnx", [node], *tensors, table=np.array([5, 6, 7]))
    with deployrt.Runtime(trt_option(file)) as runtime:
        (y,) = runtime.infer({"i": np.array([2, 0])})
    assert y.dtype == np.int64 and y.tolist() == [7, 5]


def test_tensors_of_one_number(trt_option, tmp_path):
    node = helper.make_node("Gather", ["table", "i"], ["y"])
    tensors = {"i": ([1], "int32")}, {"y": ([1], "int32")}
    file = save_model(tmp_path / "m.onnx", [node], *tensors, table=np.int32([5, 6, 7]))
    with deployrt.Runtime(trt_option(file)) as runtime:
        assert runtime.infer({"i": np.int32([2])})[0].tolist() == [7]
