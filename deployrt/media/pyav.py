"""The calls that differ between versions of PyAV. Each Python gets another as its newest."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from deployrt.extras import require

if TYPE_CHECKING:
    from av.container import InputContainer


def major_version() -> int:
    return int(require("av", None).__version__.partition(".")[0])


def open_input(address: str, **keywords: Any) -> InputContainer:
    """It opens even if its metadata is not UTF-8."""
    if major_version() < 19:  # Later ones keep such bytes, and refuse the keyword.
        keywords["metadata_errors"] = "ignore"
    return require("av", None).open(address, **keywords)
