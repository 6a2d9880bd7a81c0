"""The GPU's memory: lanes share scratch memory, and make room for each other."""

from dataclasses import replace

import pytest
from support import fake_tensorrt
from support.backends import options_or_skip
from support.tiny_models import assert_same_detections, blotches, tiny_detector

from deployrt.cuda.driver import OutOfMemoryError
from deployrt.errors import BackendError
from deployrt.ops.image.preprocessing import Preprocessing
from deployrt.ops.image.steps import NormalizeImage, PadStride, Permute, Resize
from deployrt.vision.detection.model import Detector
from deployrt.vision.loader import load_spec

# Each makes a tensor of another size, and so a lane. The largest comes first.
IMAGES = [blotches(48, width, seed=width) for width in (96, 80, 64, 48)]


@pytest.fixture(scope="module")
def spec(tmp_path_factory):
    file = tiny_detector(tmp_path_factory.mktemp("tiny") / "any.onnx", size=("H", "W"))
    steps = (Resize((48, 96), True, 1), NormalizeImage((0,) * 3, (1,) * 3), Permute(), PadStride(8))
    return replace(load_spec(file), preprocessing=Preprocessing(steps))


@pytest.fixture(scope="module")
def expected(spec):
    with Detector(spec) as cpu:
        return cpu.batch_predict(IMAGES)


def assert_right(results, expected):
    for result, wanted in zip(results, expected, strict=True):
        assert_same_detections(result, wanted)


def blocks(model):
    return model.runtime._network.session._scratch._blocks


def test_lanes_that_take_turns_share_their_scratch(trt_option, spec, expected):
    with Detector(spec, trt_option()) as model:
        assert_right([model.predict(image) for image in IMAGES], expected)
        assert len(model._pipeline.lanes.idle) == 4
        assert len(blocks(model)) <= 2  # One from the start, and one for the larger images.
        held = blocks(model)
    assert not held


def test_lanes_in_flight_together_do_not(trt_option, spec, expected):
    with Detector(spec, trt_option()) as model:
        first, second = model.stream(IMAGES * 3), model.stream(IMAGES * 3)
        for pair, wanted in zip(zip(first, second, strict=True), expected * 3, strict=True):
            assert_right([*pair, model.predict(IMAGES[0])], [wanted, wanted, expected[0]])
            lanes = model._pipeline.lanes
            flying = [lane.turn for lane in lanes._all if lane not in lanes.idle]
            assert len(set(flying)) == len(flying)


@pytest.fixture
def cramped(spec, monkeypatch):
    """A model on an emulated GPU that has room for one lane of the largest image, and no more."""
    with Detector(spec, options_or_skip("fake-tensorrt", monkeypatch)()) as model:
        driver, lanes = model._pipeline.driver, model._pipeline.lanes
        with driver:
            lanes.free_idle()
        model.predict(IMAGES[0])
        floor, allocate = driver.free_memory(), driver.allocate

        def limited(size):
            if driver.free_memory() - size < floor - 1000:
                raise OutOfMemoryError("cuMemAlloc failed with CUDA_ERROR_OUT_OF_MEMORY")
            return allocate(size)

        monkeypatch.setattr(driver, "allocate", limited)
        yield model


def test_idle_lanes_are_freed_before_failing(cramped, expected):
    assert_right([cramped.predict(image) for image in IMAGES], expected)
    assert [one.size for one in blocks(cramped)] == [fake_tensorrt.SCRATCH_PER_VALUE * 3 * 48 * 80]


def test_a_stream_keeps_fewer_in_flight_before_failing(cramped, expected):
    assert_right(cramped.stream(IMAGES * 2), expected * 2)
    assert_right(cramped.stream([IMAGES[0]] * 5), [expected[0]] * 5)


def test_no_room_at_all_is_an_error_and_the_model_stays_usable(cramped, expected):
    with pytest.raises(BackendError, match="OUT_OF_MEMORY"):
        list(cramped.stream([blotches(2000, 4000)]))
    assert_right([cramped.predict(IMAGES[1])], expected[1:2])
