import copy
import json
import pickle

import numpy as np
import pytest

from deployrt.errors import InputError, OptionError
from deployrt.results.detection import DetectionResult, Mask

HEADER = "DetectionResult: [xmin, ymin, xmax, ymax, score, label_id]\n"


@pytest.fixture
def result():
    boxes = np.float32([[1.5, 2, 3, 4], [5, 6, 7, 8], [0, 0, 9, 9]])
    scores, labels = np.float32([0.9, 0.7, 0.25]), np.int32([0, 1, 7])
    return DetectionResult.from_arrays(boxes, scores, labels, ("person", "007"))


def test_prints_as_fastdeploys_does(result):
    row = "1.500000,2.000000, 3.000000, 4.000000, 0.900000, 0\n"
    assert str(result[0]) == repr(result[0]) == HEADER + row
    assert str(DetectionResult()) == HEADER


def test_prints_masks_and_rotated_boxes(result):
    result.masks, result.contain_masks = [Mask([1] * n, [1, n]) for n in (1, 2, 3)], True
    assert str(result[1]).splitlines() == [
        "DetectionResult: [xmin, ymin, xmax, ymax, score, label_id, mask_shape]",
        "5.000000,6.000000, 7.000000, 8.000000, 0.700000, 1, Mask(1,2)",
    ]
    rotated = DetectionResult()
    rotated.rotated_boxes, rotated.scores, rotated.label_ids = [[1.0] * 8], [0.5], [2]
    assert str(rotated[0]).splitlines() == [
        "DetectionResult: [x1, y1, x2, y2, x3, y3, x4, y4, score, label_id]",
        "1.000000," + "1.000000, " * 7 + "0.500000, 2",
    ]


def test_fields_are_real_lists(result):
    assert json.dumps([result.boxes[1], result.label_ids]) == "[[5.0, 6.0, 7.0, 8.0], [0, 1, 7]]"
    assert len(result.scores + result.scores) == 6


def test_an_empty_result_is_true_but_its_lists_are_not():
    empty = DetectionResult()
    assert empty and not empty.boxes and len(empty) == 0 and list(empty) == []
    arrays = empty.boxes_array, empty.scores_array, empty.label_ids_array
    assert [(a.shape, a.dtype) for a in arrays] == [((0, 4), "f4"), ((0,), "f4"), ((0,), "i4")]
    assert empty.filter(0.5, [1]) == empty


def test_arrays_follow_edits_to_the_lists(result):
    result.boxes[0][2] = 30
    result.boxes.append([1, 1, 2, 2])
    result.scores = [*result.scores, 0.5]
    result.label_ids += [1]
    assert len(result) == 4 and result.boxes_array[0, 2] == 30
    assert result.filter(classes="007").scores == pytest.approx([0.7, 0.5])


def test_a_write_to_an_array_is_refused_rather_than_lost(result):
    with pytest.raises(ValueError, match="read-only"):
        result.scores_array[0] = 0


def test_lists_left_inconsistent_are_reported(result):
    result.scores.pop()
    with pytest.raises(InputError, match="differ in length"):
        result.filter(0.5)
    result.boxes = [[1, 2, 3]]
    with pytest.raises(InputError, match="four numbers"):
        _ = result.boxes_array


@pytest.mark.parametrize(
    ("index", "labels"),
    [
        (-1, [7]),
        (np.s_[:2], [0, 1]),
        ([2, 0], [7, 0]),
        ([], []),
        (np.array([True, False, True]), [0, 7]),
    ],
)
def test_indexing(result, index, labels):
    assert result[index].label_ids == labels
    assert result[index].names == result.names


def test_iteration_gives_rows(result):
    assert [row.class_names for row in result] == [["person"], ["007"], ["7"]]
    with pytest.raises(IndexError):
        result[3]


def test_filter(result):
    assert result.filter(0.7).label_ids == [0, 1]
    assert result.filter(classes=["007", np.int64(7)]).label_ids == [1, 7]
    assert result.filter(0.8, {0, 1}).label_ids == result.filter(classes=0).label_ids == [0]
    assert result.filter(classes=[]).label_ids == []
    with pytest.raises(OptionError, match="Did you mean 'person'"):
        result.filter(classes="persons")


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda one: pickle.loads(pickle.dumps(one))])
def test_copies_are_equal_and_independent(result, duplicate):
    result.label_ids[2] = 1
    other = duplicate(result)
    assert other == result and other.class_names == ["person", "007", "007"]
    other.boxes[0][0] += 1
    assert other != result


def test_the_forms_that_commands_and_the_server_write():
    boxes = np.array([[1.23456, 2, 3, 4], [5, 6, 7.6, 8], [0, 0, 1, 1]], np.float32)
    scores, labels = np.array([0.3, 0.9, 0.25], np.float32), np.array([0, 4, 0], np.int32)
    result = DetectionResult.from_arrays(boxes, scores, labels, ["cat"])
    plain, tidy = result.to_dict(), result.to_dict(tidy=True)
    first = {"class": "cat", "label_id": 0, "score": 0.3, "box": [1.235, 2, 3, 4]}
    assert list(plain) == ["detections"] and list(tidy) == ["counts", "detections"]
    assert plain["detections"][0] == first | {"score": float(scores[0]), "box": boxes[0].tolist()}
    assert tidy["detections"][1] == first
    counts, lines = result.summary()
    assert list(counts.items()) == list(tidy["counts"].items()) == [("4", 1), ("cat", 2)]
    assert list(lines)[:2] == ["0.90  4  [5, 6, 8, 8]", "0.30  cat  [1, 2, 3, 4]"]
    for one, count in ((result, 3), (DetectionResult(), 0)):
        shapes = {name: array.shape for name, array in one.to_arrays().items()}
        assert shapes == {"boxes": (count, 4), "scores": (count,), "label_ids": (count,)}
    assert {"boxes", "scores", "label_ids", "masks"} <= set(dir(DetectionResult()))
