import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.graphs import adapted, assert_same_outputs, noise, op_types, parse, run, seeded
from support.tiny_models import option_for

import deployrt

WIDTH = 12
# Each makes Y from X, both [1, 12, 5, 4]. {split} cuts X into Y_a and Y_b.
SHUFFLE = (
    "Y_g = Reshape(Y_j, {groups}) Y_t = Transpose<perm=[0,2,1,3,4]>(Y_g) Y = Reshape(Y_t, whole)"
)
BLOCKS = [
    "{split} Y_c = Conv(Y_b, half) Y_r = Relu(Y_c) Y_j = Concat<axis=1>(Y_a, Y_r) " + SHUFFLE,
    "{split} Y_j = Concat<axis=1>(Y_b, Y_b) " + SHUFFLE,
    "Y_j = Identity(X) " + SHUFFLE,
    "{split} Y = Concat<axis=1>(Y_b, Y_a)",
    "Y = Conv<group=12, pads=[1,1,1,1]>(X, depthwise, bias)",
    "Y = Conv(X, dense, bias)",
]
OBSTACLES = [
    "Y = Mul(X, by_channel)",
    "Y = Conv<group=2>(X, grouped)",
    "Y_c = Conv(X, dense) Y = Add(Y_c, X)",
    "Y_j = Concat<axis=2>(X, X) Y = MaxPool<kernel_shape=[2,1], strides=[2,1]>(Y_j)",
    "Y_g = Reshape(X, in_two) Y_t = Transpose<perm=[0,1,3,2,4]>(Y_g) Y = Reshape(Y_t, whole)",
]


def network(steps, opset=13, groups="in_two", last="y = Conv(X, dense)"):
    split = "Y_a, Y_b = Split<axis=1>(X)"
    lines = [
        step.format(split=split, groups=groups).replace("X", f"v{n}").replace("Y", f"v{n + 1}")
        for n, step in enumerate(steps)
    ]
    body = " ".join([*lines, last.replace("X", f"v{len(steps)}")])
    return parse(
        f"(float[1,12,5,4] v0) => (float[1,12,5,4] y) {{{body}}}",
        opset,
        in_two=[1, 2, 6, 5, 4],
        in_three=[1, 3, 4, 5, 4],
        whole=[1, WIDTH, 5, 4],
        half=noise(6, 6, 1, 1) / 3,
        dense=noise(WIDTH, WIDTH, 1, 1) / 4,
        grouped=noise(WIDTH, 6, 1, 1) / 3,
        depthwise=noise(WIDTH, 1, 3, 3) / 3,
        by_channel=noise(1, WIDTH, 1, 1),
        bias=noise(WIDTH),
    )


def folded_ops(proto):
    model = adapted(proto, channels_last=True)
    assert_same_outputs(model, proto, {"v0": noise(1, WIDTH, 5, 4)})
    return op_types(model)


@seeded(80)
@given(
    steps=st.lists(st.sampled_from(BLOCKS), min_size=1, max_size=7),
    opset=st.sampled_from([11, 13]),
    groups=st.sampled_from(["in_two", "in_three"]),
)
def test_shuffles_that_reach_only_convolutions_vanish(steps, opset, groups):
    assert "Transpose" not in folded_ops(network(steps, opset, groups))


@seeded(80)
@given(steps=st.lists(st.sampled_from(BLOCKS + OBSTACLES), min_size=2, max_size=7))
def test_any_mixture_keeps_its_result(steps):
    folded_ops(network(steps))


@pytest.mark.parametrize("last", ["y = Identity(X)", "y = Conv<group=2>(X, grouped)"])
def test_a_shuffle_stays_where_the_order_shows(last):
    assert "Transpose" in folded_ops(network(BLOCKS[:1], last=last))


@pytest.mark.parametrize("last", ["y = Identity(X)", "c = Conv(X, dense) y = Add(c, X)"])
def test_a_series_whose_order_shows_becomes_one_gather(tmp_path, last):
    proto, feeds = network(BLOCKS[:1] * 3, last=last), {"v0": noise(1, WIDTH, 5, 4)}
    ops = folded_ops(proto)
    assert (ops.count("Gather"), ops.count("Reshape")) == (1, 2)
    onnx.save(proto, tmp_path / "m.onnx")
    option = option_for("openvino", tmp_path / "m.onnx", strict=True, compare_backends=False)
    found = deployrt.Runtime(option).infer(feeds)
    np.testing.assert_allclose(found[0], run(proto, feeds)[0], atol=1e-5)
