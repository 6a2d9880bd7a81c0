"""The preprocessing of PaddleDetection's static-graph releases: 0.x, and ``static/`` up to 2.4."""

from __future__ import annotations

from typing import Any

from deployrt.errors import OptionError

# For each step: the settings that change nothing, and those that we follow at one value only.
_IGNORED = {"Resize": ("image_shape", "resize_box"), "Normalize": ("is_channel_first",)}
_REQUIRED: dict[str, dict[str, Any]] = {
    "Resize": {"max_size": 0, "use_cv2": True},
    "Permute": {"to_bgr": False, "channel_first": True},
}


def is_static(entries: list[dict[str, Any]]) -> bool:
    return any("use_cv2" in entry or "to_bgr" in entry for entry in entries)


def modernised(entries: list[dict[str, Any]], arch: str) -> list[dict[str, Any]]:
    """The same steps, as later releases write them."""
    if "YOLO" not in arch:
        # The others take im_info, or give boxes in fractions of the image.
        raise OptionError(
            f"it is a static-graph export of {arch or 'an unnamed model'}, and of those deployrt "
            "reads only YOLOv3 and PP-YOLO. Export the model with PaddleDetection 2."
        )
    return [_modern_step(dict(entry)) for entry in entries]


def _modern_step(step: dict[str, Any]) -> dict[str, Any]:
    name = step["type"]
    for key in _IGNORED.get(name, ()):
        step.pop(key, None)
    for key, value in _REQUIRED.get(name, {}).items():
        if step.pop(key, value) != value:
            raise OptionError(f"deployrt follows a static-graph {name} only with {key}: {value}")
    if name == "Resize":
        return step | {"keep_ratio": False}
    return step | {"type": "NormalizeImage"} if name == "Normalize" else step
