"""The kernels behind NMS, in CUDA and C++, against the definitions."""

from contextlib import closing

import numpy as np
import pytest
from support.device_kernels import workbench

from deployrt.cache import Cache, cache_root
from deployrt.ops import native
from deployrt.ops.image.steps import Letterbox
from deployrt.ops.instances import cuda, points
from deployrt.ops.instances.masks import Axis, PackedMasks, axes_of, full_size, make_masks
from deployrt.ops.nms import cpu
from deployrt.ops.nms.candidates import view_candidates
from deployrt.ops.nms.cuda import DeviceNms, Extras
from deployrt.ops.nms.mapping import BoxMapping
from deployrt.ops.nms.settings import NmsSettings

RANDOM = np.random.default_rng
SIZES = [(301, 397), (97, 128), (100, 128), (17, 30), (1, 1)]  # Each factor, and shrinking.


def head(anchors, extras, field=128, dtype=np.float32):
    """Two images of [4 + 2 classes + extras, anchors]."""
    random = RANDOM(anchors)
    limits = [(0, field)] * 2 + [(0, 70)] * 2 + [(0, 1)] * 2 + [(-2, 2)] * extras
    return np.stack([random.uniform(*one, (2, anchors)) for one in limits], 1).astype(dtype)


def behind_nms(driver, outputs, extras, work, settings, mapping, axes=(), planes=None):
    """The second image's rows and words, and whether NMS ran again."""
    with workbench(driver) as (stream, put):
        on, dtype = (driver, Cache(cache_root()), stream), outputs[0].dtype
        placed = [(put(output), output.shape) for output in outputs]
        layout = "yolov8" if len(outputs) == 1 else "boxes_scores"
        work = work if planes is None else work._replace(planes=put(planes))
        with (
            closing(DeviceNms(*on, layout, placed, dtype, settings, extras)) as nms,
            closing(cuda.DeviceInstances(*on, nms.kept, dtype, work)) as kernel,
        ):
            first = put(np.zeros(nms.block_size + kernel.block_size, np.uint8))
            second = first + nms.block_size
            block = nms.pack(first, settings, [mapping] * 2)
            block += kernel.pack(second, [mapping] * 2, [axes] * 2)
            stream.upload(first, np.frombuffer(block, np.uint8))
            nms.enqueue(first)
            kernel.enqueue(second)
            rows = nms.collect(2)
            if nms.ran_again:
                kernel.run_again()
            words, any_empty = kernel.collect(1, len(rows[1][1]))
            if planes is not None and extras.values:
                masks = PackedMasks(rows[1][0], mapping.clip_to)
                masks.words = words
                assert len(words) == masks.word_counts().sum()
                assert any_empty == (masks.drop_empty() is not None)
            return rows[1], words, nms.ran_again


def placed(size):
    geometry = Letterbox((128, 128)).fit(*size)
    return BoxMapping(geometry.offset, geometry.scale_factor, size), geometry


def assert_are_the_masks(masks, logits, boxes, axes):
    ys, xs = np.indices((axes[0].pixels, axes[1].pixels))
    for mask, (left, top, width, height), cells, (x1, y1, x2, y2) in zip(
        masks, masks.windows, logits, boxes, strict=True
    ):
        values, drawn = full_size(cells, axes), np.zeros(ys.shape, bool)
        drawn[top : top + height, left : left + width] = mask
        expected = (values > 0) & (xs >= x1) & (xs < x2) & (ys >= y1) & (ys < y2)
        assert np.abs(values[drawn != expected]).max(initial=0) < 1e-3


def test_the_padding_decides_how_far_the_logits_are_enlarged():
    downs = [
        axes_of((32, 32), placed((height, 128))[1], (height, 128))[0] for height in (96, 100, 97)
    ]
    assert downs == [Axis(32, 1, 4, 24, 96), Axis(32, 2, 7, 50, 100), Axis(32, 4, 15, 97, 97)]


@pytest.mark.parametrize("built", [True, False], ids=["c++", "numpy"])
@pytest.mark.parametrize("size", SIZES, ids=str)
def test_masks_on_the_host(size, built, monkeypatch):
    if not built:
        monkeypatch.setattr(native, "library", lambda: None)
    planes, weights = (RANDOM(0).normal(size=s).astype(np.float32) for s in ((5, 32, 32), (5, 5)))
    boxes = np.float32(
        [[-9, -9, 999, 999], [2.5, 3, 21, 12.1], [5, 5, 5, 9], [9, 9, 2, 2], [np.nan] * 4]
    )
    axes = axes_of((32, 32), placed(size)[1], size)
    masks = make_masks(planes, weights, boxes, axes)
    assert_are_the_masks(masks, np.tensordot(weights, planes, 1), boxes, axes)
    assert_are_the_masks(make_masks(planes, None, boxes, axes), planes, boxes, axes)
    filled = [row for row, mask in enumerate(masks) if mask.any()]
    assert masks.drop_empty().tolist() == filled and len(masks) == len(filled)


@pytest.mark.parametrize(
    ("size", "cells", "dtype"),
    [*((size, 32, np.float32) for size in SIZES), ((60, 70), 128, np.float16)],
    ids=str,
)
def test_masks_from_prototypes(driver, size, cells, dtype, monkeypatch):
    monkeypatch.setitem(cuda._LAUNCHES, "masks", (2, 3, 50))  # It has to loop, and to grow.
    table, planes = (
        head(20, 5, dtype=dtype),
        RANDOM(1).normal(size=(2, 5, cells, cells)).astype(dtype),
    )
    table[:, :5, 0] = 64, 64, 200, 200, 1
    (mapping, geometry), settings = placed(size), NmsSettings()
    axes = axes_of((cells, cells), geometry, size)
    (boxes, _, _), words, _ = behind_nms(
        driver, [table], Extras(5), cuda.Work("masks", 5), settings, mapping, axes, planes
    )
    anchors = cpu.nms(view_candidates("yolov8", [table], 1, 5), settings).anchors
    logits = np.tensordot(np.float32(table[1, 6:, anchors]), np.float32(planes[1]), 1)
    masks = PackedMasks(boxes, size)
    masks.words = words
    assert_are_the_masks(masks, logits, boxes, axes)


def test_empty_masks_are_reported_afresh_for_every_batch(driver, monkeypatch):
    monkeypatch.setitem(cuda._LAUNCHES, "masks", (1, 2, 50))
    table, size, settings = head(5, 1), (40, 50), NmsSettings("none", 0)
    table[:, :4], table[:, 6] = np.float32([64, 64, 50, 50])[:, None], 1
    (mapping, geometry), planes = placed(size), np.ones((2, 1, 8, 8), np.float32)
    with workbench(driver) as (stream, put):
        on, pointer = (driver, Cache(cache_root()), stream), put(table)
        heads, work = [(pointer, table.shape)], cuda.Work("masks", 1, planes=put(planes))
        with (
            closing(DeviceNms(*on, "yolov8", heads, table.dtype, settings, Extras(1))) as nms,
            closing(cuda.DeviceInstances(*on, nms.kept, table.dtype, work)) as kernel,
        ):
            first = put(np.zeros(nms.block_size + kernel.block_size, np.uint8))
            second, axes = first + nms.block_size, axes_of((8, 8), geometry, size)
            block = nms.pack(first, settings, [mapping] * 2)
            block += kernel.pack(second, [mapping] * 2, [axes] * 2)
            stream.upload(first, np.frombuffer(block, np.uint8))
            for empty in ([False, False], [False, True], [True, False], [False, False]):
                table[:, 6, 3] = np.where(empty, -1, 1)
                stream.upload(pointer, table)
                nms.enqueue(first)
                kernel.enqueue(second)
                counts = [len(rows[1]) for rows in nms.collect(2)]
                assert [kernel.collect(*one)[1] for one in enumerate(counts)] == empty


def test_masks_of_queries_are_not_cut(driver):
    table, size, settings = head(6, 0), (70, 50), NmsSettings("none")
    outputs = [table[:, :4].transpose(0, 2, 1).copy(), table[:, 4:].copy()]
    planes = RANDOM(1).normal(size=(2, 6, 9, 9)).astype(np.float32)
    anchors = cpu.nms(view_candidates("boxes_scores", outputs, 1), settings).anchors
    whole, axes = np.float32([[0, 0, 50, 70]] * 12), (Axis(9, 1, 0, 9, 70), Axis(9, 1, 0, 9, 50))
    masks = PackedMasks(whole[: len(anchors)], size)
    _, masks.words, _ = behind_nms(
        driver, outputs, Extras(0), cuda.Work("masks", 6), settings, BoxMapping(), axes, planes
    )
    assert_are_the_masks(masks, planes[1, anchors], whole[: len(anchors)], axes)


@pytest.mark.parametrize("values", [2, 3])
@pytest.mark.parametrize("keep_top_k", [50, -1])
def test_keypoints_follow_a_shortlist_that_ran_out_and_rows_that_spill(driver, values, keep_top_k):
    table, mapping = head(2400, 4 * values, field=9000), placed((90, 128))[0]
    table[:, :4, :900] = 30  # The best ones suppress each other.
    table[:, 4:6, 900:] *= 0.1
    table[:, 6:] *= 100
    settings = NmsSettings(score_threshold=0.05, keep_top_k=keep_top_k)
    work, extras = cuda.Work("keypoints", 4, values), Extras(4 * values)
    _, words, ran_again = behind_nms(driver, [table], extras, work, settings, mapping)
    anchors = cpu.nms(view_candidates("yolov8", [table], 1, extras.values), settings).anchors
    assert ran_again if keep_top_k > 0 else len(anchors) > 1024
    expected = points.keypoints(table[1, 6:, anchors].reshape(-1, 4, values), mapping)
    np.testing.assert_array_equal(words, expected.ravel())


@pytest.mark.parametrize(
    "change", [{}, {"agnostic": True, "nms_top_k": 400}, {"keep_top_k": 20}], ids=str
)
def test_rotated_nms_and_corners(driver, change):
    table, mapping, settings = head(800, 1, field=400), placed((301, 397))[0], NmsSettings(**change)
    (_, scores, labels), words, _ = behind_nms(
        driver, [table], Extras(1, "angle"), cuda.Work("rotated_corners"), settings, mapping
    )
    kept = cpu.nms(view_candidates("yolov8", [table], 1, 1), settings, table[1, 6:].T)
    assert (scores.tolist(), labels.tolist()) == (kept.scores.tolist(), kept.labels.tolist())
    rows = table[1].T[kept.anchors]
    expected = points.rotated_corners(rows[:, :4], rows[:, 6], mapping)
    np.testing.assert_allclose(words, expected.ravel(), atol=1e-3)
