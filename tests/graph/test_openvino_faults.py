"""Graphs that OpenVINO runs to wrong values. The rewrites alone must put them right."""

import math
from fractions import Fraction
from itertools import product

import numpy as np
import onnx
import pytest
from support.graphs import adapted, declared, noise, op_types, parse, run
from support.tiny_models import option_for

import deployrt
from deployrt.backends.openvino import integers
from deployrt.errors import BackendError, NoBackendError
from deployrt.graph.serialize import to_bytes


@pytest.fixture
def start(tmp_path):
    def start(proto, strict=True, compare=False):
        onnx.save(proto, tmp_path / "m.onnx")
        fields = {"strict": strict, "compare_backends": compare, "use_cache": False}
        return deployrt.Runtime(option_for("openvino", tmp_path / "m.onnx", **fields))

    return start


def assert_right(runtime, proto, feeds, tolerance=1e-5):
    for found, expected in zip(runtime.infer(feeds), run(proto, feeds), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-6, atol=tolerance, strict=True)


def side_by_side(shape, nodes, opset=13, **weights):
    """One graph with an output for each of these nodes."""
    outputs = ", ".join(declared(f"y{i}", [None] * len(shape)) for i in range(len(nodes)))
    body = " ".join(f"y{i} = {node}" for i, node in enumerate(nodes))
    return parse(f"({declared('x', shape)}) => ({outputs}) {{{body}}}", opset, **weights)


def quantised_conv(largest, joined, zero=", zero"):
    head = "n = Neg(x) j = Concat<axis=1>(x, n)" if joined else "j = Abs(x)"
    text = f"""(float[1,16,8,8] x) => (float[1,8,8,8] y) {{{head}
        q = QuantizeLinear(j, step, zero) d = DequantizeLinear(q, step{zero})
        w = DequantizeLinear(levels, step, zero) y = Conv(d, w)}}"""
    levels = np.random.default_rng(0).integers(largest - 20, largest, (8, 16 + 16 * joined, 1, 1))
    return parse(text, step=np.float32(0.02), zero=np.int8(0), levels=levels.astype(np.int8))


@pytest.mark.parametrize("zero", [", zero", ""])
def test_int8_after_a_concat_is_right_and_stays_in_integers(start, zero):
    proto = quantised_conv(64, joined=True, zero=zero)
    runtime = start(proto, compare=True)
    assert_right(runtime, proto, {"x": noise(1, 16, 8, 8)}, tolerance=0.05)
    layers = runtime._network.session._compiled.get_runtime_model().get_ops()
    facts = [layer.get_rt_info() for layer in layers]
    (conv,) = [one for one in facts if one["layerType"].astype(str) == "Convolution"]
    assert conv["runtimePrecision"].astype(str) == "u8"


def test_the_comparison_finds_the_int8_fault_by_itself(start, monkeypatch):
    for cure in ("make_activations_unsigned", "note_int8_hazards"):
        monkeypatch.setattr(f"deployrt.graph.adapt.{cure}", lambda model: False)
    with pytest.raises(NoBackendError, match="does not give the model's values"):
        start(quantised_conv(64, joined=True), compare=True)


def test_weights_of_8_bits_do_not_saturate(start, monkeypatch):
    proto = quantised_conv(128, joined=False)
    assert_right(start(proto), proto, {"x": noise(1, 16, 8, 8) * 2}, tolerance=0.1)
    for saturates in (False, True):
        monkeypatch.setattr(integers, "_saturates", lambda core, answer=saturates: answer)
        assert ("in floats" in start(proto).report.chosen.detail) == saturates


@pytest.mark.parametrize("size", [(11, 12), (None, None)])
def test_pools_that_round_up(start, size):
    kinds = ("MaxPool<", "AveragePool<", "AveragePool<count_include_pad=1,")
    windows = ((3, 2, 1), (3, 2, 0), (2, 2, 1), (2, 3, 1), (1, 2, 0), (4, 3, 2))
    nodes = [
        f"{kind} ceil_mode=1, kernel_shape=[{k},{k}], strides=[{s},{s}], pads=[{p},{p},{p},{p}]>(x)"
        for kind, (k, s, p) in product(kinds, windows)
    ]
    proto = side_by_side((1, 2, *size), nodes, 22)
    runtime = start(proto)
    for shape in [size] if size[0] else [(11, 12), (13, 14)]:
        assert_right(runtime, proto, {"x": noise(1, 2, *shape)})


def nearest_pixels(space, rounding, length, count):
    half = Fraction(1, 2)
    place = {
        "half_pixel": lambda i: (i + half) * length / count - half,
        "asymmetric": lambda i: Fraction(i * length, count),
        "align_corners": lambda i: Fraction(i * (length - 1), count - 1),
    }[space]
    whole = {
        "round_prefer_ceil": lambda x: math.floor(x + half),
        "round_prefer_floor": lambda x: math.ceil(x - half),
        "floor": math.floor,
        "ceil": math.ceil,
    }[rounding]
    return [min(max(whole(place(i)), 0), length - 1) for i in range(count)]


@pytest.mark.parametrize(
    ("space", "rounding", "length", "count", "declared_length"),
    [
        ("half_pixel", "round_prefer_ceil", 20, 6, 20),
        ("half_pixel", "round_prefer_ceil", 20, 6, None),
        ("half_pixel", "round_prefer_floor", 14, 19, 14),
        ("asymmetric", "round_prefer_ceil", 7, 2, 7),
        ("asymmetric", "round_prefer_floor", 7, 38, 7),
        ("align_corners", "round_prefer_ceil", 8, 47, 8),
        ("align_corners", "floor", 3, 42, 3),
        ("align_corners", "ceil", 5, 29, 5),
    ],
)
def test_nearest_ties_go_as_specified(start, space, rounding, length, count, declared_length):
    node = f'Resize<coordinate_transformation_mode="{space}", nearest_mode="{rounding}">(x,,,size)'
    proto = side_by_side((1, 1, 1, declared_length), [node], size=[1, 1, 1, count])
    (found,) = start(proto).infer({"x": np.arange(length, dtype="f").reshape(1, 1, 1, -1)})
    assert found.ravel().tolist() == nearest_pixels(space, rounding, length, count)


def test_whole_quotients_stay_whole(start):
    text = """(float[9000] x, float[1] given) => (float[9000] a, int64[9000] b, float[9000] c) {
        p = Div(x, fixed) a = Floor(p) b = Cast<to=7>(p) q = Div(x, given) c = Ceil(q)}"""
    proto = parse(text, fixed=np.float32(41))
    feeds = {"x": np.arange(-4000, 5000, dtype="f"), "given": np.float32([47])}
    assert_right(start(proto), proto, feeds)


def test_indices_of_equal_values_come_in_order(start):
    proto = parse("(float[1,999] x) => (float[1,50] y, int64[1,50] i) {y, i = TopK(x, k)}", k=[50])
    assert_right(start(proto), proto, {"x": noise(1, 999).round()})


def test_nan_is_not_turned_into_a_number(start):
    text = "(float[64] x) => (float[64] y, float[64] z) {y = Relu(x) r = Sqrt(x) z = Relu(r)}"
    values = noise(64)
    values[::5] = np.nan
    assert_right(start(parse(text)), parse(text), {"x": values})
    text = "(float[64] x) => (float[64] y) {r = Sqrt(x) n = IsNaN(r) y = Where(n, x, r)}"
    assert_right(start(parse(text)), parse(text), {"x": values})
    text = "(float[1,1,4,4] x) => (float[1,1,4,4] y) {c = Conv(x, w) y = Relu(c)}"
    with pytest.raises(NoBackendError, match="only NaN"):
        start(parse(text, w=np.full((1, 1, 1, 1), np.nan, "f")))


def test_large_whole_numbers_are_not_wrapped(start):
    proto, large = parse("(int64[2] x) => (int64[2] y) {y = Mul(x, x)}"), np.array([1 << 31, 5])
    assert_right(start(proto, strict=False), proto, {"x": large})
    with pytest.raises(BackendError, match="beyond OpenVINO's 32 bits"):
        start(proto).infer({"x": large})
    text = "(float[2] x) => (int64[2] y) {whole = Cast<to=7>(x) y = Add(whole, large)}"
    with pytest.raises(NoBackendError, match="constant beyond 32 bits"):
        start(parse(text, large=large))


def test_gathering_from_data_that_is_wider_than_the_indices(start):
    text = "(float[1,5,7] x) => (float[1,2,3] y) {y = GatherElements<axis=1>(x, rows)}"
    proto = parse(text, rows=[[[4, 0, 1], [2, 2, 3]]])
    assert_right(start(proto), proto, {"x": noise(1, 5, 7)})


@pytest.mark.parametrize(
    "reordering",
    [
        "g = Gather<axis=1>(x, order)",
        "f = Gather<axis=-3>(x, order) g = Relu(f)",
        "f = Gather<axis=1>(x, from_end) g = Relu(f)",
        "f = Gather<axis=3>(x, order) g = Transpose<perm=[0,3,1,2]>(f)",
    ],
)
@pytest.mark.parametrize("batch", [2, None])
def test_a_convolution_reads_gathered_channels_in_their_order(start, reordering, batch):
    ends = [declared(name, [batch, 4, 4, 4]) for name in "xy"]
    text = f"({ends[0]}) => ({ends[1]}) {{{reordering} y = Conv(g, w)}}"
    proto = parse(text, order=[2, 0, 3, 1], from_end=[-2, 0, -1, 1], w=noise(4, 4, 1, 1))
    assert_right(start(proto), proto, {"x": noise(2, 4, 4, 4)})


ROIS = {"rois": np.float32([[1, 1, 8, 9], [3, 3, 3, 3], [-3, -2, 14, 15]]), "images": [0, 0, 0]}
ROI_ALIGN = "RoiAlign<output_height=3, output_width=3, {}>(x, rois, images)"


@pytest.mark.parametrize(
    ("node", "backend"),
    [
        ('Resize<mode="linear", antialias=1>(x,,,size)', "onnxruntime"),
        ('Resize<mode="cubic", exclude_outside=1>(x,,,size)', "onnxruntime"),
        ('Resize<mode="cubic">(x,,,size)', "openvino"),
        (ROI_ALIGN.format('mode="max", sampling_ratio=1'), "onnxruntime"),
        (ROI_ALIGN.format('coordinate_transformation_mode="output_half_pixel"'), "openvino"),
        (ROI_ALIGN.format("sampling_ratio=0"), "openvino"),
    ],
)
def test_what_cannot_be_mended_goes_to_the_next_backend(start, node, backend):
    proto = side_by_side((1, 2, 12, 12), [node], 18, size=[1, 2, 5, 7], **ROIS)
    runtime = start(proto, strict=False)
    assert runtime.backend == backend
    assert_right(runtime, proto, {"x": noise(1, 2, 12, 12)})


def test_a_sound_graph_keeps_its_bytes():
    text = """(float[1,2,12,12] x) => (float[?,?,?,?] y) {
        c = Conv(x, w) r = Relu(c) up = Resize(r,,twice) down = Resize(up,,,size)
        most = MaxPool<ceil_mode=1, kernel_shape=[3,3], strides=[2,2]>(down)
        m = AveragePool<ceil_mode=1, count_include_pad=1, kernel_shape=[2,2], strides=[2,2]>(most)
        q = Div(m, classes) y = Floor(q)}"""
    weights = {"w": noise(2, 2, 1, 1), "twice": np.float32([1, 1, 2, 2]), "size": [1, 2, 12, 12]}
    proto = parse(text, classes=np.float32(80), **weights)
    model = adapted(proto, for_openvino=True)
    assert op_types(model) == [node.op_type for node in proto.graph.node]
    assert to_bytes(model) == to_bytes(adapted(proto))
