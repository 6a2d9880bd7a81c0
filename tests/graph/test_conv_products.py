"""Convolutions as matrix products, for inputs of any size."""

import pytest
from support.graphs import adapted, assert_same_outputs, noise, op_types, parse

FREE = "(float[?,4,?,?] x) => (float[?,?,?,?] y)"


@pytest.mark.parametrize("opset", [11, 17])
@pytest.mark.parametrize(
    ("kernel", "attributes"),
    [
        ((1, 1), ""),
        ((1, 1), "<strides=[2,3]>"),
        ((1, 1), "<pads=[1,0,0,2]>"),
        ((3, 3), "<pads=[1,1,1,1]>"),
        ((7, 7), "<pads=[3,3,3,3], strides=[2,2]>"),
        ((1, 3), "<pads=[0,2,1,0], strides=[2,1], dilations=[1,2]>"),
        ((2, 1), '<auto_pad="VALID", dilations=[3,1]>'),
    ],
)
def test_products_equal_the_convolution_at_every_size(kernel, attributes, opset):
    text = f"{FREE} {{h = Conv{attributes}(x, w, b) y = Conv(h, v)}}"
    proto = parse(text, opset, w=noise(5, 4, *kernel), b=noise(5), v=noise(2, 5, 1, 1))
    model = adapted(proto, lower_ops=("Conv",))
    assert "Conv" not in op_types(model)
    for shape in [(1, 4, 8, 8), (3, 4, 9, 14), (2, 4, 13, 7)]:
        assert_same_outputs(model, proto, {"x": noise(*shape)}, 1e-4)


@pytest.mark.parametrize(
    ("groups", "shape"), [(4, (4, 1, 5, 5)), (4, (8, 1, 3, 3)), (2, (6, 2, 1, 1))]
)
def test_each_group_has_its_own_product(groups, shape):
    text = f"{FREE} {{y = Conv<group={groups}, pads=[1,1,1,1], strides=[2,1]>(x, w, b)}}"
    proto = parse(text, w=noise(*shape), b=noise(shape[0]))
    model = adapted(proto, lower_ops=("Conv",))
    assert "Conv" not in op_types(model)
    assert_same_outputs(model, proto, {"x": noise(3, 4, 9, 14)}, 1e-4)


@pytest.mark.parametrize(
    ("attributes", "shape"),
    [('<auto_pad="SAME_UPPER">', (4, 4, 3, 3)), ("", (1, 4, 1, 1))],
)
def test_other_convolutions_stay(attributes, shape):
    proto = parse(f"{FREE} {{y = Conv{attributes}(x, w)}}", w=noise(*shape))
    assert op_types(adapted(proto, lower_ops=("Conv",))) == ["Conv"]


def test_products_run_in_half_precision():
    proto = parse(f"{FREE} {{y = Conv<pads=[1,1,1,1]>(x, w)}}", w=noise(5, 4, 3, 3) / 6)
    model = adapted(proto, lower_ops=("Conv",), half=True)
    assert_same_outputs(model, proto, {"x": noise(1, 4, 6, 9)}, 0.01)
