"""FastDeploy's path of its JSON helpers."""

from deployrt.compat.inner.results import (
    classify_to_json,
    detection_to_json,
    fd_result_to_json,
    json_to_classify,
    json_to_detection,
    json_to_keypoint,
    json_to_mask,
    json_to_ocr,
    json_to_segmentation,
    keypoint_to_json,
    mask_to_json,
    ocr_to_json,
    segmentation_to_json,
)

__all__ = [
    "classify_to_json",
    "detection_to_json",
    "fd_result_to_json",
    "json_to_classify",
    "json_to_detection",
    "json_to_keypoint",
    "json_to_mask",
    "json_to_ocr",
    "json_to_segmentation",
    "keypoint_to_json",
    "mask_to_json",
    "ocr_to_json",
    "segmentation_to_json",
]
