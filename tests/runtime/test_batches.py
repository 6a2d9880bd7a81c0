"""Batches of changing sizes on the fused path."""

import itertools

import numpy as np
import pytest
from support.tiny_models import assert_same_detections, blotches, tiny_detector

import deployrt
from deployrt.cuda.driver import OutOfMemoryError
from deployrt.errors import InputError
from deployrt.ops.native import library
from deployrt.ops.staging import Copier
from deployrt.vision.pipeline import filling
from deployrt.vision.pipeline.lane import Lane
from deployrt.vision.pipeline.lanes import lane_sizes

# The later ones outgrow the room that the first ones were given.
IMAGES = [blotches(40 + 9 * n, 60 + 5 * n, seed=n) for n in range(5)]


@pytest.fixture(scope="module")
def expected(cpu_model):
    return cpu_model.batch_predict(IMAGES)


@pytest.fixture
def batched(trt_option, detector_file):
    with deployrt.YOLOv8(detector_file, trt_option(max_batch_size=5)) as model:
        yield model


@pytest.fixture
def submitted(monkeypatch):
    """Each batch's pictures and its lane's size."""
    seen, submit = [], Lane.submit

    def noting(lane, batch, *arguments, **keywords):
        if batch[0].size != (480, 640):  # The blank one that lanes are prepared with.
            seen.append((len(batch), lane.key.batch))
        submit(lane, batch, *arguments, **keywords)

    monkeypatch.setattr(Lane, "submit", noting)
    return seen


@pytest.fixture
def camera(monkeypatch):
    """Makes a source with one buffer, which takes the given seconds for each frame."""
    now = [0.0]
    monkeypatch.setattr(filling, "perf_counter", lambda: now[0])
    monkeypatch.setattr(filling, "_PROMPT_IN_A_ROW", 2)

    def frames(waits):
        buffer = np.empty(IMAGES[-1].size, np.uint8)
        for wait, image in zip(waits, itertools.cycle(IMAGES)):
            now[0] += wait
            buffer[: image.size] = image.ravel()
            yield buffer[: image.size].reshape(image.shape)

    return frames


def assert_right(results, expected, count):
    results = list(results)
    assert len(results) == count
    for result, wanted in zip(results, itertools.cycle(expected)):
        assert_same_detections(result, wanted)


def test_sizes_are_rounded_up_within_the_limits():
    assert list(lane_sizes(1, 6, step=2).values()) == [1, 2, 4, 4, 6, 6]
    assert set(lane_sizes(1, 16, step=4).values()) == {1, 4, 16}
    assert set(lane_sizes(3, 3, step=2).values()) == {3}


def test_a_warm_model_makes_no_lane_or_graph_for_any_size(batched, expected):
    settings, pictures = batched.settings_for(), list(map(batched.accept, IMAGES))
    batched.warm_up(settings, pictures[-1])
    graphs = {lane: lane._graph for lane in batched._pipeline.lanes.idle}
    counts = (2, 5, 1, 3, 1, 1, 4)
    results = batched.run_many((pictures[:count] for count in counts), settings, True)
    assert_right(results, [one for count in counts for one in expected[:count]], sum(counts))
    assert {lane: lane._graph for lane in batched._pipeline.lanes.idle} == graphs


def test_fillers_are_not_uploaded(gpu_option, tmp_path, expected, monkeypatch):
    with deployrt.YOLOv8(tiny_detector(tmp_path / "m.onnx", batch=4), gpu_option()) as model:
        kind, sizes = type(model._pipeline.lanes.idle[0].stream), []
        upload = kind.upload
        monkeypatch.setattr(
            kind, "upload", lambda s, to, a: sizes.append(a.size) or upload(s, to, a)
        )
        assert_right(model.batch_predict(IMAGES[:2]), expected, 2)
    assert sum(sizes) < IMAGES[0].size + IMAGES[1].size + 2048


def test_an_empty_batch_brings_out_a_result(model):
    picture, asked = model.accept(IMAGES[0]), []

    def batches():
        for batch in ([], [picture], [], [], [picture]):
            asked.append(batch)
            yield batch

    results = model.run_many(batches(), model.settings_for(), True)
    assert next(results) == model.predict(IMAGES[0]) and len(asked) <= 3
    assert len(list(results)) == 1


def test_a_stream_fills_batches_only_while_frames_are_ready(batched, expected, camera, submitted):
    assert_right(batched.stream(camera([0.03] * 4)), expected, 4)
    assert submitted == [(1, 1)] * 4
    submitted.clear()
    assert_right(batched.stream(camera([0] * 16 + [0.03] * 2)), expected, 18)
    assert (5, 5) in submitted and submitted[-2:] == [(1, 1)] * 2
    assert not batched._pipeline.lanes._turns_out


def test_a_fixed_batch_is_filled_and_a_bad_frame_loses_no_earlier_one(
    gpu_option, tmp_path, expected, camera, submitted
):
    with deployrt.YOLOv8(tiny_detector(tmp_path / "m.onnx", batch=2), gpu_option()) as model:
        results = model.stream(itertools.chain(camera([0] * 5), [None]))
        assert_right(itertools.islice(results, 5), expected, 5)
        with pytest.raises(InputError):
            next(results)
        assert (2, 2) in submitted
        results = model.stream(camera([0] * 20))
        assert_right(itertools.islice(results, 3), expected, 3)
        results.close()
        assert not model._pipeline.lanes._turns_out


def test_a_stream_with_no_room_for_batches_goes_singly(batched, expected, camera, monkeypatch):
    def full(lane, each):
        raise OutOfMemoryError("cuMemAlloc failed with CUDA_ERROR_OUT_OF_MEMORY")

    monkeypatch.setattr(Lane, "make_room", full)
    assert_right(batched.stream(camera([0] * 5)), expected, 5)


def test_pictures_are_gathered_to_their_offsets():
    if not hasattr(library(), "deployrt_copier_gather"):
        pytest.skip("needs the C++ kernels")
    copier, random = Copier(), np.random.default_rng(0)
    for sizes in ([1, 2], [70_001, 3, 65_536, 900_003], [5, 3_000_000]):
        sources = [random.integers(1, 256, size, np.uint8) for size in sizes]
        offsets = np.cumsum([300, *(size + 7 for size in sizes)]).tolist()
        target, wanted = np.zeros((2, offsets[-1]), np.uint8)
        for offset, source in zip(offsets, sources, strict=False):
            wanted[offset : offset + source.size] = source
        assert copier.gather(target, list(zip(offsets, sources, strict=False)))
        assert np.array_equal(target, wanted)
    assert not copier.gather(target, [(0, sources[1][::2])])
    copier.close()
