"""The tests that every entry of the zoo must pass. A subclass lists its ``entries``."""

import json
import pickle
from contextlib import nullcontext

import pytest
from support import zoo
from support.backends import TIMINGS, options_or_skip
from support.tiny_models import option_for
from support.zoo_results import GPU_LIMITS, PADDLE_LIMITS, TORCH_LIMITS, assert_expected

from deployrt.backends.base import LoadRequest
from deployrt.backends.tensorrt import rtx
from deployrt.backends.tensorrt.build import build_plan
from deployrt.backends.tensorrt.recipe import make_recipe
from deployrt.cuda.tensorrt import load_tensorrt
from deployrt.vision.loader import load_spec
from deployrt.vision.pipeline.device import why_not_fused
from deployrt.vision.pipeline.inputs import Inputs

# The quickest of each kind of result.
USED_IN_EVERY_WAY = [
    "rtdetr_ultralytics_8_3",
    "yolo11n_seg",
    "yolo26n_pose",
    "yolo26n_obb",
    "pp_humanseg_softmax",
    "pp_tinypose",
    "hf_resnet",
]
# These take a photo at its own size, and TensorRT needs a bound.
_FREE_SIZES = {"centernet_small": "image", "pp_liteseg_small": "x"}


def check(entry, model, limits):
    """Alone and in a batch. Gives the results."""
    images, expected = entry.images(), entry.expected()
    assert_expected(model.predict(images[-1], **entry.keywords), expected[-1], entry.case, limits)
    results = model.batch_predict(images, **entry.keywords)
    for result, fields in zip(results, expected, strict=True):
        assert_expected(result, fields, entry.case, limits)
    return results


def use_in_every_way(entry, model, results):
    images, keywords = entry.images(), entry.keywords
    assert list(model.stream(iter(images), **keywords)) == results
    for twin in (model.clone(), pickle.loads(pickle.dumps(model))):
        with twin:
            assert type(twin) is type(model) and twin.labels == model.labels
            assert twin.predict(images[0], **keywords) == results[0]
    image, result = images[0], results[0]
    assert pickle.loads(pickle.dumps(result)) == result
    for tidy in (False, True):
        answer = result.to_dict(tidy)
        assert answer and json.loads(json.dumps(answer, allow_nan=False)) == answer
    drawn = result.plot(image)
    assert drawn.shape == image.shape and (drawn != image).any()
    assert (image == entry.images()[0]).all()


def for_tensorrt(entry, option):
    if name := _FREE_SIZES.get(entry.name):
        option.trt_option.set_shape(name, (1, 3, 32, 32), (1, 3, 512, 512), (1, 3, 1088, 1088))
    return option


class OnPaddle:
    """For graphs with loops, which only Paddle Inference runs."""

    backends = ("paddle",)

    def pytest_generate_tests(self, metafunc):
        metafunc.parametrize("name", self.entries)
        if "backend" in metafunc.fixturenames:
            metafunc.parametrize("backend", self.backends)

    def test_on_the_cpu(self, name, backend, shared):
        entry = zoo.open_entry(name, shared)
        # The expected results are a stricter judge than another backend, and cost no second load.
        option = options_or_skip(backend)(compare_backends=False, cpu_thread_num=1)
        with entry.load(option) as model:
            results = check(entry, model, PADDLE_LIMITS if name in zoo.PADDLE else TORCH_LIMITS)
            if name in USED_IN_EVERY_WAY and backend == "onnxruntime":
                use_in_every_way(entry, model, results)


class OnEveryBackend(OnPaddle):
    backends = ("openvino", "onnxruntime")

    def test_on_tensorrt_rtx(self, name, shared, monkeypatch):
        pytest.importorskip("tensorrt_rtx")
        if not (library := load_tensorrt()).is_rtx:
            pytest.skip("the installed TensorRT hides TensorRT-RTX")
        monkeypatch.setattr(rtx, "CAPABILITY", "SM86")  # There is no current GPU.
        entry = zoo.open_entry(name, shared)
        spec = load_spec(entry.path, **entry.case["load_kwargs"])
        assert why_not_fused(spec) is None
        option = for_tensorrt(entry, option_for("tensorrt", optimization_level=0))
        recipe = make_recipe(LoadRequest(spec.store, option, Inputs(spec).ranges()), library, "any")
        assert build_plan(recipe, nullcontext(), "of a test")[1:4] == b"trt"

    @pytest.mark.gpu
    @pytest.mark.timeout(3600)
    @pytest.mark.parametrize("on", ["onnxruntime-cuda", "tensorrt"])
    def test_on_the_gpu(self, name, on, shared):
        make_option = options_or_skip(f"{on}+cuda-bindings")
        entry, option = zoo.open_entry(name, shared), make_option()
        if on == "tensorrt":
            option = for_tensorrt(entry, make_option(enable_fp16=True, timing_cache_file=TIMINGS))
        with entry.load(option) as model:
            assert "on the GPU" in model.pipeline
            check(entry, model, GPU_LIMITS)
