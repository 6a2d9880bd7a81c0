import cv2
import numpy as np
import pytest
from support.device_kernels import device_preprocess
from support.emulated_gpu import REAL_DRIVERS, driver_or_skip

from deployrt.cuda.kernels import kernel_source
from deployrt.cuda.nvrtc import compile_cubin
from deployrt.ops.image import steps as s
from deployrt.ops.image.cuda import SOURCE
from deployrt.ops.image.preprocessing import Preprocessing

SIZES = [(333, 517), (48, 64), (48, 100), (20, 31), (1, 1), (3, 2500)]


@pytest.fixture(params=["emulated", *REAL_DRIVERS])
def errors(request):
    driver = driver_or_skip(request.param)

    def errors(*steps):
        preprocessing = Preprocessing((*steps, s.NormalizeImage((1, 20, 3), is_scale=False)))
        for size in SIZES:
            image = np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8)
            tensor = device_preprocess(driver, preprocessing, [image])[0][0]
            yield np.abs(tensor - preprocessing.reference(image))

    return errors


@pytest.mark.parametrize(
    "steps",
    [
        [s.ResizeImage((48, 64), pillow=True)],
        [s.ResizeImage((48, 64), filter="cubic", pillow=True)],
        [s.ResizeImage(short=8, filter="cubic", pillow=True), s.CenterCrop(7)],
        [s.ShortestEdgeResize(40, 70)],
        [s.WarpAffine(keep_res=True)],
        [s.WarpAffine(False, 31, 48, 64)],
        [s.TopDownAffine((64, 48))],
        [s.SquareResize(48)],
        [s.SwapColours(), s.ResizeToFit((48, 64)), s.Pad((48, 64), (1, 2, 3))],
    ],
    ids=str,
)
def test_exact_samplers(errors, steps):
    assert max(error.max() for error in errors(*steps)) == 0


@pytest.mark.parametrize("interp", [cv2.INTER_NEAREST, cv2.INTER_LINEAR, cv2.INTER_CUBIC])
def test_floats(errors, interp):
    steps = s.ToFloat(), s.Resize((48, 64), interp=interp), s.PadStride(32)
    assert max(error.max() for error in errors(*steps)) < 0.05


@pytest.mark.parametrize("sampler", [1, 2, 3])
def test_nvrtc_compiles(sampler):
    pytest.importorskip("cuda.bindings.nvrtc")
    source = kernel_source(SOURCE, HALF=0, SAMPLER=sampler)
    assert compile_cubin(source, (9, 0)).startswith(b"\x7fELF")
