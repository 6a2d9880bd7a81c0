"""An older path of these names, which programs or pickles use."""

from deployrt.compat.inner.results import detection_to_json, fd_result_to_json, json_to_detection

__all__ = ["detection_to_json", "fd_result_to_json", "json_to_detection"]
