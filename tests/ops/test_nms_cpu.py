"""The C++ and NumPy kernels give exactly what the reference gives."""

import numpy as np
import pytest
from hypothesis import given, settings
from support.capped import run_capped
from support.nms_cases import (
    LAYOUTS,
    assert_same_kept,
    nms_candidates,
    nms_settings,
    random_candidates,
)

from deployrt.errors import InputError
from deployrt.ops import native
from deployrt.ops.nms import cpu, reference
from deployrt.ops.nms.candidates import Candidates
from deployrt.ops.nms.settings import NmsSettings

KERNELS = [reference.nms, cpu.nms, cpu.numpy_nms]
every_kernel = pytest.mark.parametrize("nms", KERNELS, ids=["reference", "native", "numpy"])


def problem(boxes, *class_scores, **rest):
    return Candidates(np.float32(boxes), np.float32(class_scores), **rest)


@settings(derandomize=True, deadline=None, max_examples=400)
@given(nms_candidates(), nms_settings)
def test_kernels_equal_the_reference(candidates, chosen):
    expected = reference.nms(candidates, chosen)
    assert_same_kept(cpu.nms(candidates, chosen), expected)
    assert_same_kept(cpu.numpy_nms(candidates, chosen), expected)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("coarse", [False, True], ids=["distinct", "tied"])
@pytest.mark.parametrize(
    "changes",
    [
        {"iou_threshold": 0.0},
        {"method": "matrix", "keep_top_k": 600},
        {"method": "none", "nms_top_k": 20},
        {"multi_label": False, "nms_top_k": 300, "iou_threshold": 0.1},
    ],
    ids=["hard", "matrix", "none", "best-class"],
)
def test_more_candidates_than_one_shortlist_holds(layout, coarse, changes):
    anchors = 1100 if changes.get("multi_label", True) else 9000
    candidates = random_candidates(1, layout, 10, anchors, coarse)
    chosen = NmsSettings(score_threshold=0.01, **changes)
    assert_same_kept(cpu.nms(candidates, chosen), reference.nms(candidates, chosen))


@every_kernel
def test_matrix_nms_decays_instead_of_dropping(nms):
    overlap_of_six_tenths = problem([[0, 0, 10, 10], [0, 0, 10, 6]], [0.9, 0.8])
    assert nms(overlap_of_six_tenths, NmsSettings("matrix")).scores == pytest.approx([0.9, 0.32])
    assert nms(overlap_of_six_tenths, NmsSettings("hard")).scores == pytest.approx([0.9])


@every_kernel
def test_both_limits_are_strict(nms):
    boxes = [[0, 0, 10, 10], [0, 0, 10, 5], [50, 50, 60, 60]]
    chosen = NmsSettings(score_threshold=0.25, iou_threshold=0.5)
    assert nms(problem(boxes, [0.9, 0.8, 0.25]), chosen).anchors.tolist() == [0, 1]


@every_kernel
def test_ties_go_by_class_and_then_anchor(nms):
    kept = nms(problem([[0, 0, 1, 1], [5, 5, 6, 6]], [0.5, 0.5], [0.5, 0.5]), NmsSettings())
    assert (kept.labels.tolist(), kept.anchors.tolist()) == ([0, 0, 1, 1], [0, 1, 0, 1])


@every_kernel
@pytest.mark.parametrize("multi_label", [True, False])
def test_nan_is_no_candidate_and_hides_none(nms, multi_label):
    boxes = [[np.nan] * 4, [0, 0, 9, 9], [20, 20, 29, 29]]
    candidates = problem(boxes, [0, np.nan, np.nan], [0.9, 0.8, np.nan])
    kept = nms(candidates, NmsSettings(multi_label=multi_label))
    assert (kept.labels.tolist(), kept.anchors.tolist()) == ([1, 1], [0, 1])


@every_kernel
def test_objectness_and_centred_boxes(nms):
    candidates = problem([[10, 20, 4, 8]], [0.75], objectness=np.float32([0.5]), centred=True)
    kept = nms(candidates, NmsSettings())
    assert (kept.boxes.tolist(), kept.scores.tolist()) == ([[8, 16, 12, 24]], [0.375])


@pytest.mark.parametrize("dtype", ["f2", "f8", ">f4", "unaligned"])
def test_other_number_types_are_converted(dtype):
    def converted(array):
        if dtype != "unaligned":
            return array.astype(dtype)
        return np.frombuffer(b"x" + array.tobytes(), np.float32, offset=1).reshape(array.shape)

    candidates = Candidates(*map(converted, random_candidates(2, "yolov5", 3, 50)[:3]), True)
    assert_same_kept(cpu.nms(candidates, NmsSettings()), reference.nms(candidates, NmsSettings()))


@pytest.mark.parametrize(
    "shapes", [[(5, 4), (2, 6)], [(5, 3), (2, 5)], [(5, 4), (5,)], [(5, 4), (2, 5), (4,)]]
)
def test_mismatched_shapes_never_reach_the_kernel(shapes):
    with pytest.raises(InputError, match="NMS"):
        cpu.nms(Candidates(*(np.zeros(shape, np.float32) for shape in shapes)), NmsSettings())


def test_numpy_serves_without_the_library(monkeypatch):
    candidates = random_candidates(3, "yolov8", 4, 100)
    expected = cpu.nms(candidates, NmsSettings())
    monkeypatch.setattr(native, "library", lambda: None)
    assert_same_kept(cpu.nms(candidates, NmsSettings()), expected)


CAPPED_SETUP = """
    import numpy as np
    from deployrt.ops.nms import cpu
    from deployrt.ops.nms.candidates import Candidates
    from deployrt.ops.nms.settings import NmsSettings
    def same(classes, anchors):
        one = np.float32(1)
        boxes, scores = np.broadcast_to(one, (anchors, 4)), np.broadcast_to(one, (classes, anchors))
        return Candidates(boxes, scores, centred=True)
    cpu.nms(same(1, 1), NmsSettings())
"""


def test_matrix_nms_needs_no_matrix():
    code = "print(len(cpu.nms(same(1, 10_000), NmsSettings('matrix', keep_top_k=-1)).scores))"
    assert run_capped(CAPPED_SETUP, code, megabytes=50, cpu_seconds=30) == "1\n"


@pytest.mark.skipif(native.library() is None, reason="the C++ kernels are not built")
def test_running_out_of_memory_is_an_exception():
    code = """
        try:
            cpu.nms(same(1, 100_000_000), NmsSettings(keep_top_k=1_000_000))
        except MemoryError as error:
            print(error)
    """
    assert "NMS ran out of memory" in run_capped(CAPPED_SETUP, code, megabytes=60, cpu_seconds=20)


def test_across_classes_a_car_suppresses_the_truck_in_its_place():
    boxes = np.float32([[0, 0, 10, 10], [0, 0, 10, 9], [20, 0, 30, 10]])
    candidates = Candidates(boxes, np.float32([[0.9, 0, 0], [0.5, 0.8, 0.7]]))
    assert cpu.nms(candidates, NmsSettings()).anchors.tolist() == [0, 1, 2]
    kept = cpu.nms(candidates, NmsSettings(agnostic=True))
    assert (kept.anchors.tolist(), kept.labels.tolist()) == ([0, 2], [0, 1])
