"""Each step gives the numbers of the tool that it comes from."""

import cv2
import numpy as np
import pytest
from PIL import Image

from deployrt.errors import InputError, OptionError
from deployrt.ops.image.preprocessing import Preprocessing
from deployrt.ops.image.steps import (
    Letterbox,
    LetterBoxResize,
    NormalizeImage,
    Pad,
    PadStride,
    Permute,
    Resize,
    ResizeMult32,
    ShortestEdgeResize,
    WarpAffine,
)

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
BGR = np.random.default_rng(0).integers(0, 256, (101, 160, 3), np.uint8)
RGB = np.ascontiguousarray(BGR[..., ::-1])


def run(*steps, image=BGR):
    return Preprocessing(steps).run(image)


@pytest.mark.parametrize(
    ("step", "source", "resized", "offset", "canvas", "scale_factor"),
    [
        (Resize((320, 640), False), (404, 640), (320, 640), (0, 0), None, (320 / 404, 1)),
        (Resize(608, False), (404, 640), (608, 608), (0, 0), None, (608 / 404, 0.95)),
        (Resize((800, 1333)), (404, 640), (800, 1267), (0, 0), None, (800 / 404,) * 2),
        (Resize((1333, 800)), (640, 404), (1267, 800), (0, 0), None, (800 / 404,) * 2),
        (Resize((800, 1333)), (300, 900), (444, 1333), (0, 0), None, (1333 / 900,) * 2),
        (Resize(640), (1, 5000), (1, 640), (0, 0), None, (1, 0.128)),
        (ResizeMult32(736, "min"), (404, 640), (736, 1152), (0, 0), None, (736 / 404, 1.8)),
        (ResizeMult32(960, "max"), (404, 640), (608, 960), (0, 0), None, (608 / 404, 1.5)),
        (
            LetterBoxResize((608, 1088)),
            (404, 640),
            (608, 963),
            (0, 62),
            (608, 1088),
            (608 / 404,) * 2,
        ),
        (Letterbox(640), (1080, 810), (640, 480), (0, 80), (640, 640), (640 / 1080,) * 2),
        (Letterbox(640), (427, 640), (427, 640), (106, 0), (640, 640), (1, 1)),
        (Letterbox(640, mini_pad=True), (720, 1280), (360, 640), (12, 0), (384, 640), (0.5, 0.5)),
        (Letterbox(640, scale_up=False), (100, 200), (100, 200), (270, 220), (640, 640), (1, 1)),
        (ShortestEdgeResize(800, 1333), (480, 640), (800, 1066), (0, 0), None, (5 / 3, 1066 / 640)),
        (
            ShortestEdgeResize(800, 1333),
            (720, 1280),
            (750, 1333),
            (0, 0),
            None,
            (750 / 720, 1333 / 1280),
        ),
    ],
)
def test_geometry(step, source, resized, offset, canvas, scale_factor):
    geometry = Preprocessing((step,)).geometry(*source)
    assert geometry.resized == geometry.im_shape == resized
    assert (geometry.offset, geometry.canvas) == (offset, canvas or resized)
    assert geometry.scale_factor == scale_factor


def test_padding_changes_neither_im_shape_nor_scale_factor():
    steps = (Resize((800, 1333)), Pad((810, 1270)), Permute(), PadStride(32))
    geometry = Preprocessing(steps).geometry(404, 640)
    assert (geometry.padded, geometry.canvas) == ((810, 1270), (832, 1280))
    assert (geometry.im_shape, geometry.scale_factor) == ((800, 1267), (800 / 404,) * 2)


@pytest.mark.parametrize("interp", range(5))
def test_stretch_normalise_and_permute(interp):
    resized = cv2.resize(RGB, None, fx=96 / 160, fy=128 / 101, interpolation=interp)
    expected = ((resized / 255 - MEAN) / STD).transpose(2, 0, 1)
    tensor = run(Resize((128, 96), False, interp), NormalizeImage(MEAN, STD), Permute())
    np.testing.assert_allclose(tensor, expected, atol=1e-6)


def test_keep_ratio_samples_by_the_factor_not_by_the_rounded_size():
    by_factor = cv2.resize(RGB, None, fx=200 / 101, fy=200 / 101)
    assert not np.array_equal(by_factor, cv2.resize(RGB, by_factor.shape[1::-1]))
    np.testing.assert_array_equal(run(Resize((200, 400))), by_factor)


@pytest.mark.parametrize(
    "step",
    [
        Resize((200, 400)),
        Resize((101, 400), interp=2),
        Resize((90, 70), False),
        Letterbox(97),
        ResizeMult32(70, "min"),
    ],
    ids=str,
)
def test_the_step_in_the_geometry_is_where_opencv_samples(step):
    rows, columns = np.mgrid[:101, :160].astype(np.float32)
    resized = step.resize(np.dstack([rows, columns, rows]))
    geometry = step.fit(101, 160)
    y, x = (side - 5 for side in geometry.resized)
    expected = (y + 0.5) * geometry.step[0] - 0.5, (x + 0.5) * geometry.step[1] - 0.5
    assert resized[y, x, :2] == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        (NormalizeImage(MEAN, STD, norm_type="none"), RGB / 255),
        (NormalizeImage(MEAN, STD, False, "none"), RGB),
        (NormalizeImage((120, 110, 100), (2, 4, 8), False), (RGB - [120, 110, 100]) / [2, 4, 8]),
    ],
)
def test_normalisation_modes(step, expected):
    np.testing.assert_allclose(run(step), expected, atol=1e-6)


def test_a_fill_is_rgb_and_is_normalised_only_by_later_steps():
    pad, normalise = Pad(200, (255, 51, 0)), NormalizeImage(0.5, 0.5)
    assert run(pad, normalise)[-1, -1] == pytest.approx([1, -0.6, -1])
    assert run(normalise, pad)[-1, -1].tolist() == [255, 51, 0]
    assert run(Pad(200))[-1, -1].tolist() == [114] * 3


def test_pad_stride_adds_zeros_after_normalisation():
    tensor = run(NormalizeImage(MEAN, STD), Permute(), PadStride(32))
    assert tensor.shape == (3, 128, 160)
    assert tensor[:, :101].all() and not tensor[:, 101:].any()
    assert run(PadStride(0)).shape == run(PadStride(-1)).shape == BGR.shape


@pytest.mark.parametrize(
    ("step", "interpolation", "grey"),
    [(LetterBoxResize(96), cv2.INTER_AREA, 127.5), (Letterbox(96), cv2.INTER_LINEAR, 114)],
)
def test_letterboxes_put_the_odd_row_below(step, interpolation, grey):
    resized = cv2.resize(RGB, (96, 61), interpolation=interpolation)
    expected = cv2.copyMakeBorder(resized, 17, 18, 0, 0, cv2.BORDER_CONSTANT, value=(grey,) * 3)
    np.testing.assert_array_equal(run(step), expected)


def test_warp_affine_centres_a_bgr_image():
    centre_top_left = np.float32([[80, 50.5], [80, -29.5], [0, 50.5]])
    matrix = cv2.getAffineTransform(centre_top_left, np.float32([[32, 24], [32, -8], [0, 24]]))
    step = WarpAffine(input_h=48, input_w=64)
    exact = cv2.warpAffine(BGR.astype(np.float32), matrix, (64, 48))
    np.testing.assert_array_equal(run(step), np.floor(exact + 0.5))  # Halves go up, in OpenCV 4.
    geometry = Preprocessing((step,)).geometry(101, 160)
    assert (geometry.im_shape, geometry.scale_factor) == ((101, 160), (1, 1))


def test_warp_affine_keeping_the_resolution_rounds_up_past_the_next_multiple():
    tensor = run(WarpAffine(keep_res=True))
    assert tensor.shape == (128, 192, 3)
    np.testing.assert_array_equal(tensor[14:115, 16:176], BGR)


def test_shortest_edge_resize_is_pillows():
    expected = Image.fromarray(RGB).resize((63, 40), Image.Resampling.BILINEAR)
    np.testing.assert_array_equal(run(ShortestEdgeResize(40, 100)), expected)


def test_an_image_too_large_for_pad_is_refused():
    with pytest.raises(InputError, match=r"\(101, 160\).*\(120, 120\)"):
        run(Pad(120))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Letterbox((640, 0)), "size must be a whole number"),
        (lambda: Letterbox(640, fill=(1, 2)), "fill must be one number, or one for each colour"),
        (lambda: Letterbox(640, fill=300), "fill must be numbers from 0 to 255"),
        (lambda: Resize(640, "false"), "keep_ratio must be true or false"),
        (lambda: NormalizeImage(0, (1, 0, 1)), "std must not be zero"),
    ],
)
def test_bad_values_are_refused_when_the_step_is_made(make, message):
    with pytest.raises(OptionError, match=message):
        make()
