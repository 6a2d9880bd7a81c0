import cv2
import numpy as np

from deployrt.results.detection import DetectionResult
from deployrt.results.masks import InstanceMasks
from deployrt.results.yolo_labels import yolo_lines

SIZE = (50, 100)


def found(*boxes):
    count = len(boxes)
    return DetectionResult.from_arrays(
        np.float32(boxes).reshape(-1, 4), np.ones(count, np.float32), np.full(count, 3, np.int32)
    )


def test_boxes_are_clipped_and_those_outside_left_out():
    assert yolo_lines(found([-10, 10, 50, 20], [120, 0, 130, 9]), SIZE) == "3 0.25 0.3 0.5 0.2\n"
    assert yolo_lines(found(), SIZE) == ""


def test_unsure_joints_are_not_labelled():
    joints = np.float32([[[10, 20, 0.9], [20, 20, 0.2], [-4, 20, 0.9]]])
    line = yolo_lines(found([0, 0, 50, 50]).attach(keypoints=joints), SIZE)
    assert line == "3 0.25 0.5 0.5 1 0.1 0.4 2 0 0 0 0 0 0\n"


def test_rotated_boxes_are_corners():
    corners = np.float32([[20, 10, 30, 20, 20, 30, 10, 20]])
    result = DetectionResult.from_rotated(corners, np.float32([1]), np.int32([3]))
    assert yolo_lines(result, SIZE) == "3 0.2 0.2 0.3 0.4 0.2 0.6 0.1 0.4\n"


def test_a_mask_in_pieces_is_one_outline_and_an_empty_one_its_box():
    full = np.zeros((2, *SIZE), bool)
    full[0, 5:25, 10:40] = full[0, 5:15, 45:60] = True
    result = found([10, 5, 60, 25], [0, 0, 10, 10]).attach(
        masks=InstanceMasks.from_full(full, SIZE)
    )
    outline, box = yolo_lines(result, SIZE).splitlines()
    points = (np.float64(outline.split()[1:]).reshape(-1, 2) * SIZE[::-1]).astype(np.int32)
    drawn = cv2.fillPoly(np.zeros(SIZE, np.uint8), [points], 1)
    assert drawn[full[0]].all() and drawn.sum() == full.sum() + 5  # The bridge.
    assert box == "3 0 0 0.1 0 0.1 0.2 0 0.2"
