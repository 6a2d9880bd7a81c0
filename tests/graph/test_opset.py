import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.graphs import adapted, assert_same_outputs, declared, load, noise, parse, seeded

from deployrt.errors import UnsupportedModelError
from deployrt.graph.editing import opset_of
from deployrt.graph.opset import convert_opset

CONSTANTS = {
    "last_two": [-2, -1],
    "two_then_one": [2, 1],
    "pads": [1, 0, 2, 3],
    "flat": [2, 1, 1, -1],
    "scales": np.float32([2, 1.5]),
    "lengths": [7, 4],
    "ones": np.ones(5, np.float32),
    "rois": np.float32([[0, 0, 2, 3]]),
    "images": [1],
    "nothing": np.zeros(0, np.int64),
}
# The first opset in which each can be written so.
NEWER = [
    (18, "y = ReduceMean(x, last_two)"),
    (18, "y = ReduceMax(x)"),
    (18, "y = ReduceL2(x, nothing)"),
    (18, "y = ReduceMin<noop_with_empty_axes=1>(x, last_two)"),
    (13, "y = ReduceSum(x, last_two)"),
    (18, "a, y = Split<axis=1, num_outputs=2>(x)"),
    (18, "y, a, b = Split<axis=-3, num_outputs=3>(x)"),
    (18, "y = Pad(x, pads, , two_then_one)"),
    (18, 'y = Resize<axes=[3,2], mode="linear", antialias=0>(x, , scales)'),
    (18, 'y = Resize<axes=[2,3], keep_aspect_ratio_policy="stretch">(x, , , lengths)'),
    (14, "y = Reshape<allowzero=1>(x, flat)"),
    (15, "s = Shape<start=-3, end=3>(x) f = Cast<to=1>(s) m = ReduceSum(f) y = Mul(x, m)"),
    (14, "y = BatchNormalization<training_mode=0>(x, ones, ones, ones, ones)"),
    (19, "y = AveragePool<kernel_shape=[2,2], dilations=[1,1]>(x)"),
    (19, "h = Cast<to=6, saturate=1>(x) y = Cast<to=1>(h)"),
    (16, 'y = RoiAlign<coordinate_transformation_mode="output_half_pixel">(x, rois, images)'),
]


def graph_of(body, opset, shape=(2, 5, 3, 4)):
    text = body.replace(", ,", ", SKIP,").replace(", ,", ", SKIP,")
    model = parse(f"({declared('x', shape)}) => (float[?,?,?,?] y) {{{text}}}", opset, **CONSTANTS)
    for node in model.graph.node:
        node.input[:] = ["" if name == "SKIP" else name for name in node.input]
    return model


@pytest.mark.parametrize(("first", "body"), NEWER)
@seeded(5)
@given(data=st.data())
def test_lower_opsets_give_the_same_outputs(first, body, data):
    source = data.draw(st.integers(max(first, 17), 21 if "RoiAlign" in body else 22))
    target = data.draw(st.integers(13, source - 1))
    proto = graph_of(body, source, data.draw(st.sampled_from([(2, 5, 3, 4), (None,) * 4])))
    model = adapted(proto, max_opset=target)
    assert opset_of(model) == target
    assert_same_outputs(model, proto, {"x": noise(2, 5, 3, 4)})


@pytest.mark.parametrize("version", [16, 19, 21])
@pytest.mark.parametrize(
    "body",
    ["y = ReduceMean<axes=[1]>(x)", "a, y = Split<axis=3>(x)", "y = RoiAlign(x, rois, images)"],
)
def test_higher_opsets_give_the_same_outputs(body, version):
    proto = graph_of(body, 13)
    model = load(proto)
    assert [convert_opset(model, version) for _ in range(2)] == [True, False]
    assert_same_outputs(model, proto, {"x": noise(2, 5, 3, 4)})


def test_grid_sample_modes_are_respelled():
    proto = graph_of('g = Transpose(x) y = GridSample<mode="cubic">(x, g)', 20, (2, 3, 3, 2))
    model = adapted(proto, max_opset=17)
    assert_same_outputs(model, proto, {"x": noise(2, 3, 3, 2)})
    convert_opset(model, 20)
    assert_same_outputs(model, proto, {"x": noise(2, 3, 3, 2)})


def test_the_file_format_is_as_old_as_the_opset():
    assert adapted(graph_of("y = Relu(x)", 22), max_opset=13).ir_version == 7


def test_an_older_opset_is_left():
    assert opset_of(adapted(graph_of("y = Relu(x)", 11), max_opset=17)) == 11


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ('y = Resize<axes=[2,3], antialias=1, mode="linear">(x, , scales)', "Resize.*antialias=1"),
        ('y = Pad<mode="wrap">(x, pads, , two_then_one)', "Pad.*wrap"),
        ("y = AveragePool<kernel_shape=[2,2], dilations=[2,1]>(x)", "AveragePool.*dilations"),
        ("y = RoiAlign(x, rois, images)", "RoiAlign.*half_pixel"),
        ("i = Cast<to=6>(x) j = BitwiseNot(i) y = Cast<to=1>(j)", "BitwiseNot"),
        ("i = Cast<to=6>(x) j = Relu(i) y = Cast<to=1>(j)", "Relu.*int32"),
        ("m = ReduceMax<keepdims=0>(x) a = Cast<to=7>(m) y = ReduceMean(x, a)", "computed axes"),
        ("y = ReduceMax<noop_with_empty_axes=1>(x)", "noop_with_empty_axes"),
    ],
)
def test_what_an_opset_cannot_express_is_named(body, cause):
    with pytest.raises(UnsupportedModelError, match=f"{cause}.*opset 13"):
        adapted(graph_of(body, 19), max_opset=13)


def test_opsets_before_13_are_refused():
    with pytest.raises(UnsupportedModelError, match="opset 17 to 11"):
        adapted(graph_of("y = Relu(x)", 17), max_opset=11)


@pytest.mark.parametrize(("mode", "old_name"), [("linear", "bilinear"), ("cubic", "bicubic")])
def test_only_a_graph_with_a_sampler_is_held_to_the_old_names_of_modes(mode, old_name):
    head = "(float[1,2,5,5] x, float[1,3,3,2] grid) => (float[1,2,?,?] y)"
    proto = parse(f'{head} {{s = GridSample<mode="{mode}">(x, grid) y = Gelu(s)}}', 20)
    model = adapted(proto, old_sampler_modes=True)
    assert model.opset_imports[""] == 19
    assert model.graph[0].attributes["mode"].value == old_name
    assert_same_outputs(model, proto, {"x": noise(1, 2, 5, 5), "grid": noise(1, 3, 3, 2)})
    other = adapted(parse(f"{head} {{y = Gelu(x)}}", 20), old_sampler_modes=True)
    assert other.opset_imports[""] == 20
