"""FastDeploy's path of its JSON helpers."""

from deployrt.compat.inner.results import (
    classify_to_json,
    detection_to_json,
    fd_result_to_json,
    json_to_classify,
    json_to_detection,
    json_to_mask,
    mask_to_json,
)

__all__ = [
    "classify_to_json",
    "detection_to_json",
    "fd_result_to_json",
    "json_to_classify",
    "json_to_detection",
    "json_to_mask",
    "mask_to_json",
]
