import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from support.graphs import (
    adapted,
    assert_same_outputs,
    declared,
    load,
    noise,
    op_types,
    parse,
    seeded,
)

from deployrt.errors import UnsupportedModelError
from deployrt.graph.editing import opset_of
from deployrt.graph.lower_ops import LOWERABLE, lower_ops


def pairs(low, high):
    return st.tuples(st.integers(low, high), st.integers(low, high))


def signature(feeds, open_axes):
    return ", ".join(
        declared(name, [None if axis in open_axes else n for axis, n in enumerate(array.shape)])
        for name, array in feeds.items()
    )


OPEN_AXES = st.sampled_from([(), (0,), (0, 2, 3)])


@st.composite
def deformable_convolutions(draw, most_groups=3):
    kernel, strides, dilations = draw(pairs(1, 3)), draw(pairs(1, 2)), draw(pairs(1, 2))
    size, pads = draw(pairs(1, 7)), draw(pairs(0, 2)) + draw(pairs(0, 2))
    reach = np.array(size) + pads[:2] + pads[2:] - (np.array(kernel) - 1) * dilations - 1
    assume(reach.min() >= 0)
    places = (reach // strides + 1).tolist()
    batch, groups, offset_groups = draw(st.integers(1, 2)), *draw(pairs(1, most_groups))
    taps = offset_groups * kernel[0] * kernel[1]
    offsets = noise(batch, 2 * taps, *places) * draw(st.sampled_from([0, 1, 5]))
    feeds = {"x": noise(batch, 6, *size), "o": offsets.round() if draw(st.booleans()) else offsets}
    bias, mask = draw(st.sampled_from(["b", '""'])), draw(st.booleans())
    if mask:
        feeds["m"] = noise(batch, taps, *places)
    model = parse(
        f"""({signature(feeds, draw(OPEN_AXES))}) => (float[?,?,?,?] y) {{
            y = DeformConv<strides={list(strides)}, dilations={list(dilations)}, pads={list(pads)},
                group={groups}, offset_group={offset_groups}>(x, w, o, b {", m" * mask}) }}""",
        opset=19,
        w=noise(6, 6 // groups, *kernel) / 4,
        b=noise(6),
    )
    if bias != "b":
        model.graph.node[0].input[3] = ""
    return model, feeds


@seeded(30)
@given(deformable_convolutions())
def test_deformable_convolution_equals_onnx_runtimes_own(case):
    proto, feeds = case
    for target, sampler in [
        ({"lower_ops": ("DeformConv",)}, True),
        ({"lower_ops": ("DeformConv", "GridSample")}, False),
        ({"max_opset": 13}, False),
    ]:
        model = adapted(proto, **target)
        assert "DeformConv" not in op_types(model)
        assert ("GridSample" in op_types(model)) == sampler
        assert_same_outputs(model, proto, feeds, 1e-4)


@seeded(30)
@given(deformable_convolutions(most_groups=1) | deformable_convolutions())
def test_deformable_convolution_with_the_channels_last(case):
    proto, feeds = case
    model = adapted(proto, lower_ops=("DeformConv",), channels_last=True)
    grouped = any(one.i > 1 for one in proto.graph.node[0].attribute)
    assert ("GridSample" in op_types(model)) == grouped
    assert_same_outputs(model, proto, feeds, 1e-4)


def pp_yolo_layer(opset):
    return parse(
        """(float[N,8,9,9] x, float[N,18,9,9] o, float[N,9,9,9] m) => (float[N,8,9,9] y) {
            d = DeformConv<pads=[1,1,1,1]>(x, w, o, b, m)
            y = BatchNormalization(d, b, b, b, v) }""",
        opset=opset,
        w=noise(8, 8, 3, 3),
        b=noise(8),
        v=np.ones(8, np.float32),
    )


def test_pp_yolos_layer_takes_ten_nodes_and_absorbs_its_batch_norm():
    ops = op_types(adapted(pp_yolo_layer(19), lower_ops=("DeformConv",)))
    assert len(ops) == 10
    assert ops[-1] == "Conv"


@pytest.mark.parametrize(
    ("target", "opset"),
    [
        ({}, 19),
        ({"lower_ops": ("DeformConv",)}, 16),
        ({"max_opset": 17}, 16),
        ({"max_opset": 15}, 13),
    ],
)
def test_deformable_convolution_in_an_older_graph_gets_a_valid_opset(target, opset):
    model = adapted(pp_yolo_layer(13), **target)
    assert opset_of(model) == opset
    feeds = {"x": noise(2, 8, 9, 9), "o": noise(2, 18, 9, 9), "m": noise(2, 9, 9, 9)}
    assert_same_outputs(model, pp_yolo_layer(19), feeds, 1e-4)


@seeded(40)
@given(
    pairs(1, 5),
    pairs(1, 4),
    st.sampled_from([(16, "bilinear"), (20, "linear"), (16, "nearest")]),
    st.sampled_from(["zeros", "border"]),
    st.integers(0, 1),
    OPEN_AXES,
)
def test_grid_sample(size, lattice, mode, padding, aligned, open_axes):
    feeds = {"x": noise(2, 3, *size), "grid": noise(2, *lattice, 2)}
    proto = parse(
        f"""({signature(feeds, open_axes)}) => (float[?,?,?,?] y) {{ y = GridSample<
            mode="{mode[1]}", padding_mode="{padding}", align_corners={aligned}>(x, grid) }}""",
        opset=mode[0],
    )
    model = adapted(proto, max_opset=13)
    assert "GridSample" not in op_types(model)
    assert_same_outputs(model, proto, feeds)


SIMPLE = [
    (14, "y = HardSwish(x)"),
    (18, "y = Mish(x)"),
    (20, "y = Gelu(x)"),
    (20, 'y = Gelu<approximate="tanh">(x)'),
    (13, "y = Reciprocal(x)"),
    (17, "y = LayerNormalization(x, row, row)"),
    (18, "y = LayerNormalization<axis=1, epsilon=0.1>(x, plane)"),
    (21, "y = GroupNormalization<num_groups=2, epsilon=0.1>(x, channel, channel)"),
    (13, "y = Mod<fmod=1>(x, row)"),
    (13, "i = Cast<to=7>(x) m = Mod(i, whole) y = Cast<to=1>(m)"),
    (13, "i = Cast<to=7>(x) m = Mod<fmod=1>(i, whole) y = Cast<to=1>(m)"),
    (13, "i = Cast<to=3>(x) d = Cast<to=3>(whole) m = Mod(i, d) y = Cast<to=1>(m)"),
    (15, "i = CastLike(x, whole) y = CastLike(i, x)"),
    (14, "y = Trilu(x)"),
    (14, "y = Trilu<upper=0>(x, diagonal)"),
]


@pytest.mark.parametrize(("opset", "body"), SIMPLE)
@seeded(4)
@given(batch=st.integers(1, 3), scale=st.sampled_from([1, 8]), open_axes=OPEN_AXES)
def test_operators_that_old_parsers_lack(opset, body, batch, scale, open_axes):
    feeds = {"x": noise(batch, 4, 3) * scale}
    proto = parse(
        f"({signature(feeds, open_axes)}) => (float[?,?,?] y) {{{body}}}",
        opset,
        row=np.float32([1.5, -2, 0.7]),
        plane=noise(4, 3),
        channel=noise(4),
        whole=[3, -4, 1],
        diagonal=np.int64(-1),
    )
    model = adapted(proto, lower_ops=("Mod", "Reciprocal"), max_opset=13)
    assert not (LOWERABLE - {"HardSigmoid"}) & set(op_types(model))  # They all have that one.
    assert_same_outputs(model, proto, feeds)


@pytest.mark.parametrize("opset", [10, 13])
@pytest.mark.parametrize("attributes", ["", "<alpha=0.1666667>", "<alpha=-2.0, beta=0.1>"])
def test_hard_sigmoid(opset, attributes):
    proto = parse(f"(float[99] x) => (float[99] y) {{ y = HardSigmoid{attributes}(x) }}", opset)
    model = adapted(proto, lower_ops=("HardSigmoid",))
    assert "HardSigmoid" not in op_types(model)
    assert_same_outputs(model, proto, {"x": noise(99) * 4})


def test_lowering_reaches_into_subgraphs_and_says_whether_it_changed_anything():
    proto = parse(
        """(float[3] x, bool c) => (float[3] y) { y = If(c) <
            then_branch = a () => (float[3] p) { p = HardSwish(x) },
            else_branch = b () => (float[3] q) { q = Neg(x) } > }""",
        opset=14,
    )
    model = load(proto)
    assert [lower_ops(model, ["HardSwish"]) for _ in range(2)] == [True, False]
    assert_same_outputs(adapted(proto, max_opset=13), proto, {"x": noise(3), "c": np.array(True)})


@pytest.mark.parametrize(
    ("body", "op"),
    [
        ('y = GridSample<mode="bicubic">(x, x)', "GridSample"),
        ("y = Relu(x)", "Relu"),
        ("z, y = LayerNormalization(x, x)", "LayerNormalization"),
    ],
)
def test_what_cannot_be_lowered_is_named(body, op):
    proto = parse(f"(float[2,2,2,2] x) => (float[?,?,?,?] y) {{{body}}}", opset=17)
    with pytest.raises(UnsupportedModelError, match=op):
        adapted(proto, lower_ops=(op,))
