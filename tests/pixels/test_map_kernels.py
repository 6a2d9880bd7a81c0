"""The kernels for label maps and joints: C++, NumPy and CUDA against independent references."""

from contextlib import closing
from unittest import mock

import cv2
import numpy as np
import pytest
from support.device_kernels import workbench

from deployrt.cache import Cache, cache_root
from deployrt.cuda.kernels import kernel_source
from deployrt.cuda.nvrtc import compile_cubin
from deployrt.errors import BackendError
from deployrt.ops import native
from deployrt.ops.heatmaps import cuda as joint_kernels
from deployrt.ops.heatmaps.cpu import find_joints
from deployrt.ops.image import steps as s
from deployrt.ops.image.preprocessing import Preprocessing
from deployrt.ops.labelmaps import cuda as map_kernels
from deployrt.ops.labelmaps.cpu import label_maps
from deployrt.ops.labelmaps.window import window_of

SIZES = [(61, 83), (12, 16), (5, 40), (1, 1), (48, 64)]


def window(size, *steps):
    preprocessing = Preprocessing(steps or (s.Resize((12, 16), False),))
    return window_of(size, preprocessing.geometry(*size), (12, 16))


def scores(classes=5, seed=0):
    coarse = np.random.default_rng(seed).normal(size=(classes, 4, 5)).astype(np.float32)
    return np.stack([cv2.resize(one, (16, 12), interpolation=cv2.INTER_CUBIC) for one in coarse])


def resized(planes, size):
    return np.stack([cv2.resize(plane, size[::-1]) for plane in planes])


@pytest.fixture(params=["C++", "NumPy"])
def language(request):
    with mock.patch.object(
        native, "library", native.library if request.param == "C++" else type(None)
    ):
        yield


@pytest.mark.parametrize("size", SIZES, ids=str)
def test_scores_are_resized_before_the_best_is_taken(language, size):
    full = resized(scores(), size)
    assert np.array_equal(label_maps(scores(), window(size)).labels, full.argmax(0))
    labels, best = label_maps(scores(), window(size), with_scores=True)
    assert np.array_equal(labels, full.argmax(0)) and np.allclose(best, full.max(0), atol=1e-5)
    shares = label_maps(scores(), window(size), True, softmax=True).scores
    assert np.allclose(shares, np.exp(full).max(0) / np.exp(full).sum(0), atol=1e-5)


def test_ties_one_class_and_many(language):
    size = (30, 30)
    tied = np.stack([scores()[0] - 1, scores()[0], scores()[0]])
    assert (label_maps(tied, window(size)).labels == 1).all()
    assert np.array_equal(
        label_maps(scores(1), window(size)).labels, resized(scores(1), size)[0] > 0
    )
    labels = label_maps(scores(400), window(size)).labels
    assert labels.max() > 255 and np.array_equal(labels, resized(scores(400), size).argmax(0))
    for bad in (np.nan, np.inf):
        with pytest.raises(BackendError, match="NaN"):
            label_maps(np.where(scores() > 2, bad, scores()), window(size))


@pytest.mark.parametrize(
    ("steps", "size", "shown"),
    [
        ([s.Letterbox((12, 16))], (30, 80), np.s_[3:9, :]),
        ([s.Pad((12, 16))], (7, 9), np.s_[:7, :9]),
        ([s.Pad((36, 64)), s.Resize((12, 16), False)], (27, 20), np.s_[:9, :5]),
        ([s.PadToAspect(4 / 3), s.Resize((12, 16), False)], (30, 20), np.s_[:, :8]),
    ],
)
def test_padding_is_cut_off(language, steps, size, shown):
    place, ids = window(size, *steps), np.arange(12 * 16).reshape(12, 16)
    expected = resized([plane[shown] for plane in scores()], size).argmax(0)
    assert np.array_equal(label_maps(scores(), place).labels, expected)
    rows, columns = (np.arange(to) * n // to for to, n in zip(size, ids[shown].shape, strict=True))
    assert np.array_equal(label_maps(ids, place).labels, ids[shown][rows][:, columns])


def on_device(driver, outputs, windows, *scoring):
    with workbench(driver) as (stream, put):
        place = put(outputs), outputs.shape, outputs.dtype
        kernel = map_kernels.DeviceLabelMaps(driver, Cache(cache_root()), stream, *place)
        with closing(kernel):
            kernel.enqueue(put(np.frombuffer(kernel.pack(windows, *scoring), np.uint8)))
            return kernel.collect(len(outputs))


@pytest.mark.parametrize("dtype", ["float32", "float16", "uint8", "int32", "int64"])
def test_the_gpu_gives_the_hosts_maps(driver, dtype, monkeypatch):
    monkeypatch.setattr(map_kernels, "_BLOCKS", 10)  # Each then has several turns.
    windows = [window(size, s.Letterbox((12, 16))) for size in SIZES]
    has_scores = dtype.startswith("float")
    for classes, softmax in ((5, False), (5, True), (1, True)) if has_scores else [(5, False)]:
        outputs = np.stack([scores(classes, seed) for seed in range(len(SIZES))])
        outputs = (outputs if has_scores else outputs.argmax(1)).astype(dtype)
        with mock.patch.object(map_kernels, "label_maps", None):  # The host must not step in.
            found = on_device(driver, outputs, windows, has_scores, softmax)
        for maps, output, place in zip(found, outputs, windows, strict=True):
            expected = label_maps(output, place, has_scores, softmax)
            assert np.array_equal(maps.labels, expected.labels)
            assert not has_scores or np.allclose(maps.scores, expected.scores, atol=1e-6)


def test_the_gpu_hides_neither_wide_labels_nor_nan(driver, monkeypatch):
    monkeypatch.setattr(map_kernels, "_BLOCKS", 1)
    (maps,) = on_device(driver, np.full((1, 12, 16), 300, np.int32), [window((9, 9))], False, False)
    assert (maps.labels == 300).all()
    with pytest.raises(BackendError, match="NaN"):
        on_device(driver, np.full((1, 2, 12, 16), np.nan, "f"), [window((9, 9))], False, False)


def gaussian(x, y):
    rows, columns = np.mgrid[:32, :24]
    return np.exp(-((columns - x) ** 2 + (rows - y) ** 2) / 8).astype(np.float32)


def test_dark_finds_a_gaussians_centre_and_leaves_the_border_alone(language):
    maps = [gaussian(10.3, 20.6), gaussian(10.3, 30.2), gaussian(0.7, 9.2), -gaussian(5, 5) - 1]
    places = find_joints(np.stack(maps), dark=True)[:, :2]
    np.testing.assert_allclose(places, [[10.3, 20.6], [10, 30], [1, 9], [0, 0]], atol=0.01)
    plain = find_joints(np.stack(maps), dark=False)
    assert plain[:, :2].tolist() == [[10.25, 20.75], [10.25, 30.25], [1, 9], [0, 0]]
    assert plain[:, 2].tolist() == [one.max() for one in maps]


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_all_three_find_the_same_joints(driver, dtype):
    maps = np.stack([scores(17, seed) for seed in range(2)]).astype(dtype)
    maps[0, 0], maps[0, 1, 3, 3], maps[0, 2] = 1, np.nan, 0
    for dark in (True, False):
        expected = np.stack([find_joints(one, dark) for one in maps])
        with mock.patch.object(native, "library", lambda: None):
            plain = np.stack([find_joints(one, dark) for one in maps])
        with workbench(driver) as (stream, put):
            place = put(maps), maps.shape, maps.dtype
            kernel = joint_kernels.DeviceJoints(driver, Cache(cache_root()), stream, *place)
            with closing(kernel):
                kernel.enqueue(put(np.frombuffer(kernel.pack(dark), np.uint8)))
                found = kernel.collect().copy()
        for other in (plain, found):
            assert np.argwhere(np.isnan(other[..., 2])).tolist() == [[0, 1]]
            other[0, 1] = expected[0, 1]
            np.testing.assert_allclose(other, expected, atol=1e-4)


@pytest.mark.parametrize(
    ("file", "variant"),
    [
        (map_kernels.SOURCE, {"HALF": 1, "LABEL_BYTES": 0}),
        (map_kernels.SOURCE, {"HALF": 0, "LABEL_BYTES": 8}),
        (joint_kernels.SOURCE, {"HALF": 1}),
    ],
)
def test_nvrtc_compiles(file, variant):
    pytest.importorskip("cuda.bindings.nvrtc")
    assert compile_cubin(kernel_source(file, **variant), (9, 0)).startswith(b"\x7fELF")
