"""TensorRT-RTX parses and builds with no GPU, so here our builder code meets a real builder."""

import logging
import signal
import threading
import time
import types
from contextlib import nullcontext

import numpy as np
import onnx
import pytest
from onnx import helper
from support.tiny_models import option_for, save_model, scaling_model

from deployrt.backends.base import LoadRequest
from deployrt.backends.tensorrt import progress, rtx
from deployrt.backends.tensorrt.build import build_plan
from deployrt.backends.tensorrt.recipe import make_recipe
from deployrt.cuda.tensorrt import load_tensorrt
from deployrt.errors import BackendError
from deployrt.formats.open import open_source
from deployrt.formats.store import ModelStore
from deployrt.vision.loader import load_spec
from deployrt.vision.pipeline.inputs import Inputs

FAMILIES = [
    "ppyoloe_small",
    "ppyolo_dcn_small",
    "picodet_s_trained",
    "yolov5n_trained",
    "yolov5n_person_trained",
    "yolov8n_trained",
    "yolov8n_p6_identity_bias",
]


@pytest.fixture(scope="module")
def build():
    pytest.importorskip("tensorrt_rtx")
    library = load_tensorrt()
    if not library.is_rtx:
        pytest.skip("the installed TensorRT hides TensorRT-RTX")

    monkeypatch = pytest.MonkeyPatch()
    monkeypatch.setattr(rtx, "CAPABILITY", "SM86")  # There is no current GPU.

    def build(model, shapes=None, **settings):
        store = model if isinstance(model, ModelStore) else ModelStore(open_source(model))
        request = LoadRequest(store, option_for("tensorrt", **settings), shapes or {})
        return build_plan(make_recipe(request, library, "any"), nullcontext(), "of a test")

    yield build
    monkeypatch.undo()


@pytest.mark.parametrize("name", FAMILIES)
def test_every_family_builds_in_both_precisions(build, shared, name, monkeypatch):
    trt, seen = load_tensorrt().trt, []
    really_build = trt.Builder.build_serialized_network

    def noting_types(builder, network, config):
        layers = map(network.get_layer, range(network.num_layers))
        outputs = [one.get_output(0) for one in layers if one.type == trt.LayerType.CONVOLUTION]
        # The convolution that decodes distances has one channel, and always stays FP32.
        seen.append({output.dtype for output in outputs if output.shape[1] > 1})
        return really_build(builder, network, config)

    monkeypatch.setattr(trt.Builder, "build_serialized_network", noting_types)
    spec = load_spec(shared / "models" / name)
    full, half = (build(spec.store, Inputs(spec).ranges(), enable_fp16=on) for on in (False, True))
    assert full[1:4] == half[1:4] == b"trt" and len(half) < len(full)
    assert seen == [{trt.float32}, {trt.float16}]


def test_a_batch_range_and_an_effort_build(build, shared):
    spec = load_spec(shared / "models" / "picodet_s_trained")
    assert build(spec.store, Inputs(spec).ranges(), max_batch_size=4, optimization_level=0)


def test_what_the_parser_refuses_is_named(build, tmp_path):
    node = helper.make_node("Det", ["x"], ["y"])
    with pytest.raises(BackendError, match=r"could not parse.*Det"):
        build(save_model(tmp_path / "m.onnx", [node], {"x": [1, 2, 2]}, {"y": [1]}))


def test_a_builder_that_returns_nothing_is_an_error(build, tmp_path, monkeypatch):
    monkeypatch.setattr("tensorrt_rtx.Builder.build_serialized_network", lambda *arguments: None)
    with pytest.raises(BackendError, match="could not build"):
        build(scaling_model(tmp_path / "m.onnx"))


def test_a_build_says_why_and_for_how_long(build, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(progress, "FIRST_NOTICE_SECONDS", 0)
    monkeypatch.setattr(progress, "NOTICE_SECONDS", 0.001)
    caplog.set_level(logging.INFO, "deployrt")
    build(scaling_model(tmp_path / "m.onnx", factor=np.pi))
    for words in ("because of a test", "Still building after", "Built the FP32 TensorRT engine"):
        assert words in caplog.text


def test_ctrl_c_ends_the_wait_and_tells_the_builder(build):
    watcher, stopped = progress.Progress(load_tensorrt(), "it", "why not"), threading.Event()
    config = types.SimpleNamespace()
    watcher.watch(config)

    def long_build():
        time.sleep(0.2)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        while config.progress_monitor.step_complete("phase", 1):
            time.sleep(0.01)
        stopped.set()

    with pytest.raises(KeyboardInterrupt):
        watcher.run(long_build)
    assert stopped.wait(10)


def test_the_default_model_builds_in_fp16(build):
    """tests/detr builds a small one in FP32."""
    spec = load_spec("facebook/detr-resnet-50")
    half = build(spec.store, Inputs(spec).ranges(), enable_fp16=True)
    weights = sum(file.stat().st_size for file in spec.store.source.files)
    assert 0.4 * weights < len(half) < 0.75 * weights


def test_an_engine_is_built_for_one_gpu_and_can_be_recorded(build, tmp_path, monkeypatch):
    monkeypatch.setattr(rtx, "CAPABILITY", "SM75")
    trt, seen = load_tensorrt().trt, []
    really_build = trt.Builder.build_serialized_network

    def noting(builder, network, config):
        targets = map(config.get_compute_capability, range(config.num_compute_capabilities))
        seen.append((list(targets), config.get_flag(trt.BuilderFlag.REQUIRE_USER_ALLOCATION)))
        return really_build(builder, network, config)

    monkeypatch.setattr(trt.Builder, "build_serialized_network", noting)
    build(scaling_model(tmp_path / "m.onnx"))
    assert seen == [([trt.ComputeCapability.SM75], True)]


def test_no_sampler_reaches_the_parser_in_the_spelling_that_it_misreads(build, tmp_path):
    node = helper.make_node("GridSample", ["x", "grid"], ["y"], mode="linear")
    inputs = {"x": [1, 1, 4, 4], "grid": [1, 2, 2, 2]}
    model = onnx.load(save_model(tmp_path / "m.onnx", [node], inputs, {"y": [1, 1, 2, 2]}))
    model.opset_import[0].version, model.ir_version = 20, 9
    store = ModelStore(open_source(model.SerializeToString()))
    recipe = make_recipe(LoadRequest(store, option_for("tensorrt")), load_tensorrt(), "any")
    given = onnx.load_from_string(store.onnx(recipe.target))
    (sampler,) = given.graph.node
    assert (given.opset_import[0].version, sampler.attribute[0].s) == (19, b"bilinear")
    assert build(store)


@pytest.fixture
def short_of_workspace(monkeypatch):
    """The builder fails as TensorRT's does below 2 GiB. Gives the limit of each attempt."""
    library, limits = load_tensorrt(), []
    trt, really_build = library.trt, library.trt.Builder.build_serialized_network

    def refusing(builder, network, config):
        limits.append(config.get_memory_pool_limit(trt.MemoryPoolType.WORKSPACE))
        if limits[-1] >= 2 << 30:
            return really_build(builder, network, config)
        library.log.log(trt.ILogger.Severity.ERROR, "Could not find any implementation for node x")

    monkeypatch.setattr(trt.Builder, "build_serialized_network", refusing)
    return limits


def test_the_default_workspace_gives_way(build, short_of_workspace, tmp_path, caplog):
    assert build(scaling_model(tmp_path / "m.onnx"))
    assert len(short_of_workspace) == 2 and "workspace of 1024 MiB" in caplog.text


def test_a_chosen_workspace_is_kept_and_named(build, short_of_workspace, tmp_path):
    with pytest.raises(BackendError, match=r"256 MiB: raise option.trt_option.max_workspace_size"):
        build(scaling_model(tmp_path / "m.onnx"), max_workspace_size=256 << 20)
    assert short_of_workspace == [256 << 20]
