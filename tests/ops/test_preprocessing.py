"""The fused kernels and the plan agree with the steps run one by one."""

import json
import pickle
from unittest import mock

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from deployrt.errors import InputError, OptionError
from deployrt.ops import native
from deployrt.ops.image import steps as s
from deployrt.ops.image.preprocessing import Preprocessing

sides = st.integers(1, 70)
sizes = st.tuples(sides, sides)
colours = st.tuples(*[st.sampled_from([114, 0, 255, 127.5, 3.3])] * 3)
filters = st.sampled_from(["nearest", "linear", "cubic", "lanczos"])
resizes = st.one_of(
    st.builds(s.Resize, sizes, st.booleans(), st.integers(0, 4)),
    st.builds(s.Letterbox, sizes, colours, st.booleans(), st.booleans(), st.integers(1, 32)),
    st.builds(s.LetterBoxResize, sizes),
    st.builds(s.ShortestEdgeResize, sides, sides),
    st.builds(s.ResizeMult32, sides, st.sampled_from(["min", "max", "resize_long"])),
    st.builds(s.ResizeImage, sizes, filter=filters, pillow=st.booleans()),
    st.builds(s.ResizeImage, st.none(), sides, filters, st.booleans(), st.booleans()),
    st.builds(s.WarpAffine, st.booleans(), st.sampled_from([31, 10, 0]), sides, sides),
    st.builds(s.TopDownAffine, sizes),
    st.builds(s.ResizeToFit, sizes),
    st.builds(s.SquareResize, sizes),
)
others = st.one_of(
    st.builds(
        s.NormalizeImage,
        st.sampled_from([(0.485, 0.456, 0.406), (120, 110, 100)]),
        st.sampled_from([(0.229, 0.224, 0.225), (58, 57, 56)]),
        st.booleans(),
        st.sampled_from(["mean_std", "none"]),
    ),
    st.builds(s.Pad, st.sampled_from([(70, 70), (96, 101)]), colours),
    st.builds(s.PadStride, st.sampled_from([32, 7, 0])),
    st.builds(s.CenterCrop, st.tuples(*[st.integers(1, 12)] * 2), st.booleans()),
    st.just(s.Permute()),
    st.just(s.SwapColours()),
)
usual_steps = st.builds(lambda one, rest: [one, *rest], resizes, st.lists(others, max_size=4))
pipelines = (
    (usual_steps | st.lists(resizes | others, max_size=4))
    .filter(lambda steps: steps.count(s.Permute()) < 2)
    .map(Preprocessing)
)
VIEWS = [
    lambda image: image,
    lambda image: image[::-1, ::-1, ::-1],
    lambda image: image[::2, ::3],
    np.asfortranarray,
    lambda image: np.broadcast_to(image[:1], image.shape),
    lambda image: np.broadcast_to(image[..., :1], image.shape),
    lambda image: np.dstack([image, image])[..., :3],
]
quick = settings(derandomize=True, deadline=None, max_examples=200)


@st.composite
def cases(draw):
    preprocessing = draw(pipelines)
    pixels = np.random.default_rng(0).integers(0, 256, (*draw(sizes), 3), np.uint8)
    image = draw(st.sampled_from(VIEWS))(pixels)
    image.flags.writeable = False
    try:
        preprocessing.geometry(*image.shape[:2])
    except InputError:  # The image does not fit a Pad or a crop.
        assume(False)
    return preprocessing, image


@quick
@given(cases())
def test_kernels_equal_the_reference_to_the_bit(case):
    preprocessing, image = case
    expected = preprocessing.reference(image)
    np.testing.assert_array_equal(preprocessing.run(image), expected, strict=True)
    with mock.patch.object(native, "library", lambda: None):
        np.testing.assert_array_equal(preprocessing.run(image), expected, strict=True)

    larger = np.full(np.add(expected.shape, 2), np.nan, np.float32)
    preprocessing.run(image, larger[1:-1, 1:-1, 1:-1])
    np.testing.assert_array_equal(larger, np.pad(expected, 1, constant_values=np.nan))


@quick
@given(cases())
def test_the_plan_and_the_range_describe_the_tensor(case):
    preprocessing, image = case
    tensor, plan = preprocessing.reference(image), preprocessing.plan
    pixels = tensor.transpose(1, 2, 0) if preprocessing.channels_first else tensor
    geometry = preprocessing.geometry(*image.shape[:2])
    assert pixels.shape[:2] == geometry.canvas
    if plan:
        (top, left), (height, width) = geometry.offset, geometry.resized
        built = np.full(pixels.shape, plan.stride_fill)
        built[: geometry.padded[0], : geometry.padded[1]] = plan.pad_fill
        rgb = plan.resize(image)[..., :: -1 if plan.to_rgb else 1]
        rgb, top, left = rgb[max(-top, 0) :, max(-left, 0) :], max(top, 0), max(left, 0)
        rgb = rgb[: geometry.canvas[0], : geometry.canvas[1]]
        built[top : top + height, left : left + width] = rgb * np.array(plan.scale) + plan.offset
        np.testing.assert_allclose(built, pixels, atol=1e-5 * max(np.abs(built).max(), 1))
    if bounds := preprocessing.canvas_range():
        for canvas in (geometry.canvas, bounds[1]):
            assert np.array_equal(np.clip(canvas, bounds[0], bounds[2]), canvas)


@settings(quick, max_examples=100)
@given(cases())
def test_resizing_in_floats_equals_the_reference(case):
    preprocessing, image = Preprocessing((s.ToFloat(), *case[0].steps)), case[1]
    expected = preprocessing.reference(image)
    allowed = 2e-5 * np.abs(preprocessing.reference(np.full_like(image, 255))).max() + 1e-4
    np.testing.assert_allclose(preprocessing.run(image), expected, atol=allowed)
    with mock.patch.object(native, "library", lambda: None):
        np.testing.assert_allclose(preprocessing.run(image), expected, atol=allowed)


def test_floats_are_not_rounded_and_yolox_sides_are_truncated():
    image = np.uint8([[[0, 0, 0], [1, 3, 5]]])
    halved = Preprocessing((s.ToFloat(), s.SwapColours(), s.Resize(1, False)))
    assert halved.run(image).tolist() == [[[0.5, 1.5, 2.5]]]
    geometry = Preprocessing((s.ResizeToFit(416),)).geometry(404, 640)
    assert (geometry.resized, geometry.scale_factor) == ((262, 416), (0.65, 0.65))


@settings(quick, max_examples=60)
@given(pipelines)
def test_json_and_pickle_give_an_equal_value(preprocessing):
    _ = preprocessing.plan
    from_json = Preprocessing.from_json(json.loads(json.dumps(preprocessing.to_json())))
    assert len({preprocessing, from_json, pickle.loads(pickle.dumps(preprocessing))}) == 1


@pytest.mark.parametrize(
    ("steps", "fused", "bounds"),
    [
        ([s.Resize(640, False, 2), s.NormalizeImage(), s.Permute()], True, [(640, 640)] * 3),
        ([s.Resize(640), s.Pad(640), s.Permute()], True, [(640, 640)] * 3),
        ([s.Resize((800, 1333)), s.PadStride(32)], True, [(32, 32), (800, 1088), (1344, 1344)]),
        ([s.Letterbox(640, mini_pad=True)], True, [(32, 32), (480, 640), (640, 640)]),
        ([s.WarpAffine()], True, [(512, 512)] * 3),
        ([s.ToFloat(), s.NormalizeImage(), s.Resize(64, False)], True, [(64, 64)] * 3),
        ([s.ToFloat(), s.Resize(64, False, 3)], False, [(64, 64)] * 3),
        ([s.SwapColours(), s.ResizeToFit(64), s.Pad(64)], True, [(64, 64)] * 3),
        ([s.NormalizeImage(), s.Resize(64, False)], False, [(64, 64)] * 3),
        ([s.PadStride(32)], True, None),
    ],
)
def test_which_pipelines_are_fused_and_bounded(steps, fused, bounds):
    preprocessing = Preprocessing(steps)
    assert (preprocessing.plan is not None) == fused
    assert preprocessing.canvas_range() == (bounds and tuple(bounds))


@pytest.mark.parametrize("size", [(1, 1), (1, 5000), (5000, 1), (6000, 8000)], ids=str)
@pytest.mark.parametrize(
    "step",
    [
        s.Resize(640, False, 2),
        s.Resize((800, 1333), True, 2),
        s.ResizeMult32(736, "min"),
        s.ResizeMult32(960, "max"),
        s.LetterBoxResize((608, 1088)),
        s.Letterbox(640),
        s.Letterbox(640, scale_up=False, mini_pad=True),
        s.ShortestEdgeResize(800, 1333),
        s.WarpAffine(),
    ],
    ids=lambda step: type(step).__name__,
)
def test_extreme_images(step, size):
    preprocessing = Preprocessing((step, s.NormalizeImage(), s.Permute(), s.PadStride(32)))
    tensor = preprocessing.run(np.full((*size, 3), 255, np.uint8))
    geometry = preprocessing.geometry(*size)
    assert tensor.shape == (3, *geometry.canvas)
    assert min(geometry.resized) >= 1
    if not isinstance(step, s.WarpAffine):
        assert tensor[(0, *geometry.offset)] == 1
        # Mapped back, the resized image is the original one, give or take its last pixel.
        assert np.multiply(size, geometry.scale_factor) == pytest.approx(geometry.resized, abs=0.5)


def test_a_tensor_past_the_limit_is_refused_before_it_is_made():
    with pytest.raises(InputError, match="over 67,108,864 pixels"):
        Preprocessing((s.PadStride(16_384),)).run(np.zeros((1, 1, 3), np.uint8))


def test_out_must_fit_and_may_be_of_another_type():
    preprocessing, image = Preprocessing((s.Resize(8, False),)), np.full((4, 4, 3), 9, np.uint8)
    assert (preprocessing.run(image, np.empty((8, 8, 3), np.float16)) == 9).all()
    with pytest.raises(InputError, match=r"shape \(8, 8, 3\)"):
        preprocessing.run(image, np.empty((8, 7, 3), np.float32))
    with pytest.raises(InputError, match="uint8"):
        preprocessing.run(image.astype(np.float32))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"type": "Resize"}, "must be a list"),
        (["Permute"], "needs a type"),
        ([{"type": "Blur"}], "Unknown preprocessing step 'Blur'"),
        ([{"type": "Permute"}] * 2, "only once"),
        ([{"type": "PadStride"}] * 33, "more than 32"),
        ([{"type": "NormalizeImage", "std": 1e-6, "is_scale": False}] * 7, "overflow"),
    ],
)
def test_bad_json_is_refused(data, message):
    with pytest.raises(OptionError, match=message):
        Preprocessing.from_json(data)
