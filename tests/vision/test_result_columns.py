import pickle

import numpy as np
import pytest

from deployrt.errors import InputError
from deployrt.results.detection import DetectionResult, Mask
from deployrt.results.joining import joined
from deployrt.results.masks import InstanceMasks

SIZE = (20, 30)
FULL = np.zeros((3, *SIZE), bool)
FULL[0, 2:6, 3:9] = FULL[1, 10:, 20:] = FULL[1, 0, 0] = True  # The third is empty.


@pytest.fixture
def result():
    boxes = np.float32([[2.4, 1.6, 8, 6], [22, 12, 32, 18], [0, 0, 2, 2]])
    plain = DetectionResult.from_arrays(
        boxes, np.float32([0.5, 0.9, 0.2]), np.int32([0, 1, 0]), ("cat", "dog")
    )
    plain.source, plain.frame = "door.mp4", 7
    return plain.attach(
        masks=InstanceMasks.from_full(FULL, SIZE),
        keypoints=np.arange(18, dtype=np.float32).reshape(3, 2, 3),
        track_ids=np.int64([4, 9, -1]),
    )


def test_fastdeploys_masks_are_cropped_to_the_rounded_box(result):
    assert str(result).splitlines()[1].endswith("Mask(4,6)") and "masks" not in vars(result)
    first, second, third = (np.reshape(mask.data, mask.shape) for mask in result.masks)
    np.testing.assert_array_equal(first, FULL[0, 2:6, 2:8])
    assert second.tolist() == [[1] * 8 + [0] * 2] * 6 and third.tolist() == [[0, 0], [0, 0]]
    # Reading them costs nothing that lies beyond the box.
    np.testing.assert_array_equal(result[:].instance_masks.full(), FULL)


def test_edited_masks_outrank_the_arrays(result):
    result.masks[2] = Mask([1], [1, 1])
    assert result[2].instance_masks.full().sum() == 4
    result.masks = []
    assert result.instance_masks is None and result[0].masks == []


def test_what_passes_the_edge_is_no_part_of_a_mask():
    masks = InstanceMasks(
        [np.full((5, 5), 255, np.uint8)] * 3, [[-3, -4], [28, 17], [-9, 40]], SIZE
    )
    assert masks.full().sum(axis=(1, 2)).tolist() == [2, 6, 0]
    assert [[one.tolist() for one in pieces] for pieces in masks.polygons()[1:]] == [
        [[[28, 17], [28, 19], [29, 19], [29, 17]]],
        [],
    ]


@pytest.mark.parametrize("way", [lambda one: one, lambda one: pickle.loads(pickle.dumps(one))])
def test_every_column_follows_its_row(result, way):
    result.image = np.zeros((*SIZE, 3), np.uint8)
    part = way(result.filter(0.3)[::-1])
    assert part.track_ids == [9, 4] and part.keypoints_array[:, 0, 0].tolist() == [6, 0]
    np.testing.assert_array_equal(part.instance_masks.full(), FULL[[1, 0]])
    assert (part.source, part.frame, part.contain_masks) == ("door.mp4", 7, True)
    assert part == result[[1, 0]] and part[:0].keypoints_array.shape == (0, 2, 3)
    assert pickle.loads(pickle.dumps(part)).image is None


@pytest.mark.parametrize(
    "change",
    [
        {"masks": InstanceMasks.from_full(FULL[::-1], SIZE)},
        {"keypoints": np.zeros((3, 2, 3), np.float32)},
        {"track_ids": np.int64([1, 2, 3])},
        {"rotated_boxes": np.ones((3, 8), np.float32)},
    ],
)
def test_every_column_counts_for_equality(result, change):
    assert result[:].attach(**change) != result


def test_a_column_of_another_length_is_reported(result):
    result.track_ids = [1]
    with pytest.raises(InputError, match="differ in length"):
        result[0]


def test_rotated_boxes_come_with_upright_ones():
    corners = np.float32([[[6, 4], [9, 7], [6, 10], [3, 7]]])
    result = DetectionResult.from_rotated(corners, np.float32([1]), np.int32([0]))
    assert result[0].boxes == [[3, 4, 9, 10]] and result[0].rotated_boxes == [[*corners.flat]]


def test_parts_of_an_image_are_joined(result):
    whole = joined([result[0], result[:0], result[1]], [(0, 0), (5, 5), (30, 20)], (40, 60))
    assert whole.boxes[1] == [52, 32, 62, 38] and whole.keypoints_array[1, 0].tolist() == [
        36,
        27,
        8,
    ]
    np.testing.assert_array_equal(whole.instance_masks.full()[1, 20:, 30:], FULL[1])
    assert result.boxes[1] == [22, 12, 32, 18]
