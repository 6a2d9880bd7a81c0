import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support.device_kernels import device_preprocess
from support.emulated_gpu import driver_or_skip

from deployrt.cuda.kernels import kernel_source
from deployrt.cuda.nvrtc import compile_cubin
from deployrt.errors import BackendError
from deployrt.ops.image import cuda as image_kernels
from deployrt.ops.image.preprocessing import Preprocessing
from deployrt.ops.image.steps import Letterbox, NormalizeImage, Pad, PadStride, Permute, Resize
from deployrt.ops.instances import cuda as instance_kernels
from deployrt.ops.nms import cuda as nms_kernels

IMAGENET = NormalizeImage((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
ONE_LEVEL = 1 / 255 / 0.224
ROUNDING = 1e-5


def noise(height, width, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)


def resize(size, keep_ratio, interp):
    return Resize(target_size=size, keep_ratio=keep_ratio, interp=interp)


def plans(interp):
    return [
        (resize((64, 96), False, interp), IMAGENET, Permute()),
        (resize((50, 83), True, interp), IMAGENET, Permute(), PadStride(32)),
        (resize((64, 64), True, interp), Pad((64, 80), (1, 114, 255)), IMAGENET),
        (resize((64, 64), True, interp), IMAGENET, Pad((70, 70)), Permute(), PadStride(16)),
        (Letterbox((64, 96), fill=(10, 114, 200)), IMAGENET, Permute()),
        (IMAGENET, Permute()),
    ]


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(st.integers(0, 2), st.integers(0, 5), st.integers(1, 200), st.integers(1, 200))
@example(interp=0, plan=0, height=1, width=194)  # A sample falls exactly between two pixels.
def test_equals_the_reference(driver, interp, plan, height, width):
    preprocessing, image = Preprocessing(plans(interp)[plan]), noise(height, width)
    tensor, im_shape, scale_factor = device_preprocess(driver, preprocessing, [image])
    # Nearest and linear are exact. Cubic may round to the next level.
    allowed = ROUNDING + ONE_LEVEL * (preprocessing.plan.interpolation == "cubic")
    assert np.abs(tensor[0] - preprocessing.reference(image)).max() <= allowed
    geometry = preprocessing.geometry(height, width)
    assert im_shape[0].tolist() == np.float32(geometry.im_shape).tolist()
    assert scale_factor[0].tolist() == np.float32(geometry.scale_factor).tolist()


@pytest.mark.parametrize("interp", [0, 1, 2])
def test_a_batch_of_mixed_sizes(driver, interp):
    preprocessing = Preprocessing((resize((160, 160), False, interp), IMAGENET, Permute()))
    sizes = [(333, 517), (320, 320), (160, 160), (1, 1), (1, 5000), (1080, 1920)]
    images = [noise(*size) for size in sizes]
    for tensor, image in zip(
        device_preprocess(driver, preprocessing, images)[0], images, strict=True
    ):
        error = np.abs(tensor - preprocessing.reference(image))
        assert error.max() <= ROUNDING + ONE_LEVEL * (interp == 2)
        assert (error > ROUNDING).mean() < 0.1


def test_fp16_input(driver):
    preprocessing, image = Preprocessing(plans(1)[4]), noise(90, 70)
    tensor = device_preprocess(driver, preprocessing, [image], np.float16)[0]
    np.testing.assert_allclose(
        tensor[0], preprocessing.reference(image), rtol=2**-11, atol=ROUNDING
    )


@pytest.mark.parametrize(
    "file",
    [image_kernels.SOURCE, nms_kernels.SOURCE, instance_kernels.SOURCE],
    ids=lambda p: p.name,
)
@pytest.mark.parametrize(("half", "capability"), [(0, (9, 0)), (1, (7, 5))])
def test_nvrtc_compiles(file, half, capability):
    pytest.importorskip("cuda.bindings.nvrtc")
    assert compile_cubin(kernel_source(file, HALF=half), capability).startswith(b"\x7fELF")


@pytest.mark.gpu
def test_pycuda_compiles_with_nvcc_where_nvrtc_is_missing(monkeypatch):
    def missing(source, capability):
        raise BackendError("NVRTC cannot be loaded")

    driver = driver_or_skip("pycuda")
    monkeypatch.setattr("deployrt.cuda.nvrtc.compile_cubin", missing)
    for file, name in ((image_kernels.SOURCE, "preprocess"), (nms_kernels.SOURCE, "finish")):
        with driver:
            assert driver.load_kernels(driver.compile(kernel_source(file, HALF=0)), [name])[name]
