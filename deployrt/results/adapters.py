"""Results as other libraries' objects."""

from __future__ import annotations

from types import ModuleType
from typing import Any

from deployrt.errors import BackendError
from deployrt.extras import require


def data_frame(table: dict[str, Any] | list[dict[str, Any]]) -> Any:
    return _library("pandas").DataFrame(table)


def _library(name: str) -> ModuleType:
    try:
        return require(name, None)
    except BackendError as error:
        raise BackendError(error.reason, f"Run pip install {name}.") from error
