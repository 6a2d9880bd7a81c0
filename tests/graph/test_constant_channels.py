from hypothesis import given
from hypothesis import strategies as st
from support.graphs import adapted, assert_same_outputs, noise, op_types, parse, seeded


@seeded(60)
@given(
    parts=st.lists(st.sampled_from(["x", "c", "d"]), min_size=1, max_size=4),
    kernel=st.sampled_from([1, 3]),
    settings=st.sampled_from(["pads=[1,1,1,1]", "strides=[2,1]", "group=2"]),
    bias=st.sampled_from(["", ", b"]),
)
def test_constant_channels_leave_the_convolution(parts, kernel, settings, bias):
    channels = 2 * (1 + len(parts)) // (2 if "group" in settings else 1)
    proto = parse(
        f"""(float[2,2,5,6] x) => (float[?,?,?,?] y) {{
            j = Concat<axis=1>(x, {", ".join(parts)}) y = Conv<{settings}>(j, w{bias}) }}""",
        c=noise(2, 2, 5, 6, seed=1),
        d=noise(2, 2, 5, 6, seed=2),
        w=noise(4, channels, kernel, kernel),
        b=noise(4),
    )
    model = adapted(proto, channels_last=True)
    assert_same_outputs(model, proto, {"x": noise(2, 2, 5, 6)})
    assert ("Add" in op_types(model)) == (parts[-1] != "x" and "group" not in settings)
