"""The library advises Python's settings. A command advises the flags that set them."""

from __future__ import annotations

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager

from deployrt.cli.family_flags import flag_for, load_keywords
from deployrt.log import logger

_FLAGS = {
    r"use_trt_backend\(\)": "--use_trt",
    r"use_ort_backend\(\)": "--backend onnxruntime",
    r"set option\.compare_backends = False": "pass --no-compare",
    r"[Cc]all option\.trt_option\.set_shape\('(.*?)', min, opt, max\)": (
        r"Pass --trt-shape \1=MIN,OPT,MAX"
    ),
    r"option\.trt_option\.set_shape\(.*?\)": "--trt-shape INPUT=MIN,OPT,MAX",
    r", or option\.trt_option\.build_in_background,| or option\.cache_dir": "",
    r" or evaluate\(labels=\.\.\.\)": "",
    r"kpt_shape=\(points, values of each\), which is \(17, 3\)": (
        "--kpt-shape POINTS,VALUES, which is 17,3"
    ),
    r" \(hard_nms=True\)": "",
    r"lower max_batch_size": "lower --batch-size",
    r"the strict option": "--strict",
}
_COMMANDS_OWN = ("precision", "max_drop")
# It stands alone, so that a folder named size=64 is left as it is.
_SETTING = re.compile(
    r"""(?<![^\s(])([a-z_]+)=("[\w.-]+"|\d[\d.]*(?<!\.)|True|False|[\[(][-\d\s.,\[\]()]*[\])])?"""
    r"(?=[.,:;)]*(?:\s|$))"
)


def in_flags(message: str) -> str:
    for setting, flag in _FLAGS.items():
        message = re.sub(setting, flag, message)
    return _SETTING.sub(_as_flag, message)


def _as_flag(match: re.Match[str]) -> str:
    name, value = match[1], (match[2] or "").strip('"').replace(" ", "")
    if name not in _COMMANDS_OWN and name not in load_keywords():
        return match[0]
    if value.count("[") + value.count("(") > 1:
        return f'{flag_for(name)} "{value}"'
    return f"{flag_for(name)} {value.strip('[]()')}".rstrip()


@contextmanager
def advising_flags() -> Iterator[None]:
    """Reword deployrt's log."""

    def reword(record: logging.LogRecord) -> bool:
        record.msg, record.args = in_flags(record.getMessage()), None
        return True

    logger.addFilter(reword)
    try:
        yield
    finally:
        logger.removeFilter(reword)
