"""The comparison with a reference. Faults are injected into real backends."""

import inspect
import logging

import numpy as np
import onnx
import pytest
from support.backends import options_or_skip
from support.graphs import parse
from support.tiny_models import scaling_model

import deployrt
from deployrt.backends import ort
from deployrt.backends.openvino import OpenVinoSession
from deployrt.backends.tensorrt.session import TensorRTSession
from deployrt.cache import Cache
from deployrt.chain import comparison, verdict
from deployrt.chain.agreement import COARSE, FINE, rows_differ, values_differ
from deployrt.chain.order import Candidate
from deployrt.errors import BackendError, NoBackendError

IMAGE = "float[1,3,32,32] x"


@pytest.fixture
def option(tmp_path):
    options_or_skip("onnxruntime")
    option = deployrt.RuntimeOption()
    option.set_model_path(scaling_model(tmp_path / "m.onnx"))
    option.cache_dir = tmp_path / "cache"
    return option


@pytest.fixture(autouse=True)
def arbiter(request, monkeypatch):
    """OpenCV takes a process, so it is left out of the tests that do not name this fixture."""
    if "arbiter" not in inspect.signature(request.function).parameters:
        monkeypatch.setattr(comparison, "OpenCvSession", lambda request: 1 / 0)


@pytest.fixture
def loads(monkeypatch):
    """The backends that were loaded, with "plain" before each reference."""
    names, load = [], Candidate.load

    def recording(self, request):
        session = load(self, request)
        session.is_plain = request.plain
        names.append(f"plain {self.name}" if request.plain else self.name)
        return session

    monkeypatch.setattr(Candidate, "load", recording)
    return names


def spoil(monkeypatch, session_class, change=lambda output: output * 1.05, plain_too=True):
    infer = session_class.infer

    def wrong(self, feeds):
        outputs = infer(self, feeds)
        if plain_too or not self.is_plain:
            return {name: change(np.array(output)) for name, output in outputs.items()}
        return outputs

    monkeypatch.setattr(session_class, "infer", wrong)


def without_onnx_runtime(monkeypatch):
    def absent(gpu):
        raise BackendError("onnxruntime is not installed")

    monkeypatch.setattr(ort, "_import", absent)


def use_graph(option, text, **weights):
    onnx.save(parse(text, **weights), option.model_file)


def test_a_wrong_backend_is_passed_over_and_that_is_remembered(option, loads, monkeypatch, caplog):
    spoil(monkeypatch, OpenVinoSession)
    for _ in range(2):
        runtime = deployrt.Runtime(option)
        assert runtime.backend == "onnxruntime"
        assert (
            "unoptimised onnxruntime, its output 'y' differs" in runtime.report.attempts[0].reason
        )
    assert loads == [
        *("openvino", "plain onnxruntime", "onnxruntime", "plain onnxruntime"),
        *("openvino", "onnxruntime"),
    ]
    assert "not on openvino" in caplog.text
    option.strict = True
    with pytest.raises(NoBackendError, match="compare_backends"):
        deployrt.Runtime(option)
    option.compare_backends = False
    assert deployrt.Runtime(option).backend == "openvino"


def test_a_verdict_holds_for_one_processor_version_and_format(option, loads, monkeypatch, tmp_path):
    def references():
        loads.clear()
        deployrt.Runtime(option)
        return len(loads) - 1

    assert (references(), references()) == (1, 0)
    assert sorted(one.kind for one in Cache(tmp_path / "cache").entries()) == [
        *("graph", "info", "verdict")  # The reference's graph is not kept.
    ]
    for target, value in (
        ("deployrt.chain.verdict.processor", lambda: ("x86_64", "flags: amx_int8")),
        ("deployrt.backends.openvino.probe", lambda gpu: "2099.1"),
        ("deployrt.chain.verdict.FORMAT_VERSION", verdict.FORMAT_VERSION + 1),
        ("deployrt.chain.verdict.is_installed", lambda module: False),
    ):
        monkeypatch.setattr(target, value)
        assert (references(), references()) == (1, 0), target


def test_openvino_alone_is_compared_with_itself_unoptimised(option, loads, monkeypatch):
    without_onnx_runtime(monkeypatch)
    option.use_cache = False
    assert deployrt.Runtime(option).backend == "openvino"
    assert loads == ["openvino", "plain openvino"]
    spoil(monkeypatch, OpenVinoSession, plain_too=False)
    with pytest.raises(NoBackendError, match="unoptimised openvino"):
        deployrt.Runtime(option)


def test_a_wrong_reference_is_outvoted(option, loads, monkeypatch, caplog):
    make = options_or_skip("fake-tensorrt", monkeypatch)
    spoil(monkeypatch, ort.OrtSession)
    deployrt.Runtime(make(option.model_file, use_cache=False)).close()
    assert loads == ["tensorrt", "plain onnxruntime", "plain openvino"]
    assert not [record for record in caplog.records if "wrong values" in record.message]


@pytest.mark.parametrize(
    ("wrong", "backend"), [(ort.OrtSession, "openvino"), (OpenVinoSession, "onnxruntime")]
)
def test_opencv_says_which_of_two_is_wrong(option, arbiter, monkeypatch, wrong, backend):
    spoil(monkeypatch, wrong)
    assert deployrt.Runtime(option).backend == backend


def test_openvino_and_opencv_together_reject_a_backend(option, arbiter, monkeypatch):
    make = options_or_skip("fake-tensorrt", monkeypatch)
    without_onnx_runtime(monkeypatch)
    spoil(monkeypatch, TensorRTSession)
    with pytest.raises(NoBackendError, match="unoptimised openvino"):
        deployrt.Runtime(make(option.model_file, use_cache=False))


def test_an_engine_is_tried_on_a_batch_too(option, monkeypatch):
    make = options_or_skip("fake-tensorrt", monkeypatch)
    spoil(monkeypatch, TensorRTSession, lambda output: output[[0] * len(output)])
    with pytest.raises(NoBackendError, match="after a change of size or batch"):
        deployrt.Runtime(make(option.model_file, use_cache=False, max_batch_size=4))


def test_openvino_alone_cannot_reject_another_backend(option, monkeypatch, caplog):
    make = options_or_skip("fake-tensorrt", monkeypatch)
    without_onnx_runtime(monkeypatch)
    spoil(monkeypatch, OpenVinoSession)
    deployrt.Runtime(make(option.model_file, use_cache=False)).close()
    assert "may give wrong values on tensorrt" in caplog.text


def test_with_no_reference_a_backend_is_trusted(option, monkeypatch, caplog):
    monkeypatch.setattr(comparison, "_JUDGES", ("paddle",))
    assert deployrt.Runtime(option).backend == "openvino"
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]


def test_a_backend_that_fails_only_on_a_photo_is_passed_over(option, monkeypatch):
    def only_ramps(output):
        assert (np.diff(output) > 0).all(), "no ramp"
        return output

    spoil(monkeypatch, OpenVinoSession, only_ramps)
    assert "fails on a photo: no ramp" in deployrt.Runtime(option).report.attempts[0].reason


def test_a_model_is_compared_on_the_photo_as_it_preprocesses_it(detector_file, option, monkeypatch):
    seen, infer = [], ort.OrtSession.infer
    monkeypatch.setattr(ort.OrtSession, "infer", lambda s, f: seen.append(f) or infer(s, f))
    with deployrt.YOLOv8(detector_file, option) as model:
        pipeline = model._pipeline
        expected = pipeline.preprocess([pipeline.accept(deployrt.hub.sample_photo())])
    np.testing.assert_array_equal(seen[0]["images"], expected["images"])


RANKED = "flat = Reshape(x, row) level = Round(flat) top, at = TopK(level, k)"
OPEN_GRAPHS = {
    "random": f"({IMAGE}) => (float[1,3,32,32] y) {{n = RandomNormalLike(x) y = Add(x, n)}}",
    "ties": f"({IMAGE}) => (float[1,200] y, int64[1,200] at) "
    f"{{{RANKED} y = GatherElements<axis=1>(flat, at)}}",
    "sizes": f"({IMAGE}) => (int64[4,?] y) {{high = Greater(x, half) y = NonZero(high)}}",
    "undefined": f"({IMAGE}) => (float[1,3,32,32] y) {{d = Sub(x, half) y = Log(d)}}",
}


@pytest.mark.parametrize("name", OPEN_GRAPHS)
def test_what_a_graph_leaves_open_is_no_fault(option, name):
    use_graph(option, OPEN_GRAPHS[name], row=[1, -1], k=[200], half=np.float32(0.5))
    assert deployrt.Runtime(option).backend == "openvino"


@pytest.mark.parametrize(
    ("change", "backend"),
    [
        (lambda rows: rows[:, ::-1], "openvino"),
        (lambda rows: np.roll(rows, 1, axis=1)[:, :-1], "openvino"),
        (lambda rows: rows[:, :20], "onnxruntime"),
        (lambda rows: rows * np.float32([1, 1, 0.9]), "onnxruntime"),
    ],
)
def test_final_detections_are_compared_as_sets(option, monkeypatch, change, backend):
    text = f"""({IMAGE}) => (float[1,?,3] y) {{
        planes = Reshape(x, three) pixels = Transpose<perm=[0,2,1]>(planes)
        scores = ReduceSum<keepdims=0>(planes, one) top, at = TopK(scores, k)
        order = Reshape(at, k) y = Gather<axis=1>(pixels, order)}}"""
    use_graph(option, text, three=[1, 3, -1], one=[1], k=[100])
    spoil(monkeypatch, OpenVinoSession, change)
    assert deployrt.Runtime(option).backend == backend


def test_scores_are_held_to_their_own_scale_beside_boxes():
    random = np.random.default_rng(0)
    head = np.concatenate([random.random((1, 4, 500)) * 640, random.random((1, 3, 500))], axis=1)
    assert values_differ(head * 1.0005, head, FINE) is None
    assert values_differ(head.astype(np.float16), head, COARSE) is None
    halved = head * np.array([1, 1, 1, 1, 0.5, 0.5, 0.5])[:, None]
    assert values_differ(halved, head, FINE) and values_differ(halved, head, COARSE)
    overflowed = np.where(head > 500, np.inf, head)
    assert "inf where" in values_differ(overflowed, head, COARSE)


def test_the_few_high_scores_are_not_drowned_by_the_many_low_ones():
    scores = np.full((1, 80, 2000), 1e-4, np.float32)
    scores[0, 3, :50] = 0.8
    assert values_differ(np.minimum(scores, 0.03), scores, COARSE)
    assert values_differ(scores * 1.02, scores, COARSE) is None


def test_a_label_map_may_differ_as_far_as_shaking_moves_it():
    labels = np.zeros((1, 100, 100), np.int32)
    found, shaken = labels.copy(), labels.copy()
    found[0, :2], shaken[0, 50] = 1, 1
    assert "2.0%" in values_differ(found, labels, FINE)
    assert values_differ(found, labels, FINE, [shaken]) is None


def test_a_count_of_rows_may_be_off_by_a_few():
    def differs(count):
        return rows_differ(np.array([count]), np.array([57]), FINE, [np.array([57])], batch=1)

    assert differs(0) and differs(100) and not differs(58)
