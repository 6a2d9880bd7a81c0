"""What deployrt changes in a network for OpenVINO."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.graphs import noise, parse, run, seeded
from support.tiny_models import blotches, option_for

import deployrt
from deployrt.backends.openvino.winograd import rewrite_convolutions
from deployrt.extras import require


def convolution(
    shape, outputs=96, attributes="pads=[1,1,1,1]", kernel=3, ballast=8, then="y = Identity(c)"
):
    """``ballast`` stands for the rest of a network's weights, in multiples of the layer's."""
    weight = noise(outputs, shape[1], kernel, kernel) / np.float32(3 * shape[1] ** 0.5)
    text = f"""(float[{",".join(map(str, shape))}] x, int64[1] i) => (float[?,?,?,?] y, float[1] z)
        {{c = Conv<{attributes}>(x, w, b) {then} z = Gather(rest, i)}}"""
    rest = np.zeros(weight.size * ballast + 1, np.float32)
    return parse(
        text, w=weight, b=noise(outputs), slopes=noise(outputs, 1, 1), rest=rest
    ).SerializeToString()


def rewritten(proto, threads=1):
    core = require("openvino", None).Core()
    network = core.read_model(proto)
    return rewrite_convolutions(network, threads), core, network


@seeded(12)
@given(
    batch=st.integers(1, 2),
    inputs=st.sampled_from([160, 194]),
    height=st.integers(17, 37),
    width=st.integers(17, 37),
)
def test_winograd_equals_the_convolution(batch, inputs, height, width):
    assert_winograd_changes_nothing((batch, inputs, height, width))


@pytest.mark.parametrize(
    "then",
    [
        "y = LeakyRelu(c)",
        "y = PRelu(c, slopes)",
        "s = Sigmoid(c) a = Mul(c, s) y = Add(x, a)",
        "r = Relu(c) g = GlobalAveragePool(r) s = Sigmoid(g) y = Mul(r, s)",
        "m = ReduceMean<axes=[0,1,2], keepdims=0>(x) y = Sub(m, c)",
        "r = Relu(c) y = Concat<axis=1>(r, c)",
        "t = Transpose<perm=[0,3,1,2]>(c) y = Max(t, c)",
        "r = Relu(c) d = Conv<pads=[1,1,1,1]>(r, w) y = Add(d, r)",
    ],
)
def test_what_follows_winograd_keeps_its_meaning(then):
    # With equal sizes, a mistaken axis raises no error.
    assert_winograd_changes_nothing((1, 96, 96, 96), then=then)


def assert_winograd_changes_nothing(shape, **changes):
    feeds = {"x": noise(*shape), "i": np.array([0])}
    proto = convolution(shape, **changes)
    count, core, network = rewritten(proto)
    assert count and "Convolution" not in [node.get_type_name() for node in network.get_ops()]
    actual = core.compile_model(network, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})(feeds)[0]
    expected = run(proto, feeds)[0]
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-5 * np.abs(expected).max())


@pytest.mark.parametrize(
    "change",
    [
        {"attributes": "pads=[1,1,1,1], strides=[2,2]"},
        {"attributes": "pads=[1,1,1,1], dilations=[2,2]"},
        {"attributes": "pads=[1,1,0,0]"},
        {"kernel": 5},
        {"outputs": 48},
        {"shape": (1, 800, 12, 12)},
        {"shape": (1, 96, "H", 40)},
        {"ballast": 1},  # It would take too much memory.
    ],
    ids=str,
)
def test_other_convolutions_are_left_alone(change):
    assert rewritten(convolution(**{"shape": (1, 96, 40, 40), **change}))[0] == 0


def test_a_layer_too_small_for_many_threads_is_left_alone():
    assert [rewritten(convolution((1, 96, 40, 40)), threads)[0] for threads in (2, 12)] == [1, 0]


@pytest.mark.parametrize("enabled", [True, False])
def test_winograd_can_be_turned_off(tmp_path, monkeypatch, enabled):
    monkeypatch.setattr("platform.machine", lambda: "x86_64")
    (tmp_path / "m.onnx").write_bytes(convolution((1, 160, 20, 20)))
    option = option_for("openvino", tmp_path / "m.onnx", cpu_thread_num=1)
    option.openvino_option.enable_winograd = enabled
    with deployrt.Runtime(option) as runtime:
        nodes = runtime._network.session._compiled.get_runtime_model().get_ops()
    kinds = [node.get_rt_info()["layerType"].astype(str) for node in nodes]
    assert ("Convolution" in kinds) != enabled


def test_a_detectors_runtime_still_takes_channels_first(detector_file):
    with deployrt.YOLOv8(detector_file, option_for("openvino")) as model:
        feeds = {"images": model.preprocessing.run(blotches())[None]}
        (actual,) = model.runtime.infer(feeds)
    np.testing.assert_allclose(actual, run(detector_file, feeds)[0], rtol=1e-4, atol=1e-4)
