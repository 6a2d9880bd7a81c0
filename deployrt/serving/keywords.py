"""The settings that a request may override, checked against its model's own keywords."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Annotated, Any

from fastapi import HTTPException
from pydantic import Field, TypeAdapter, ValidationError
from starlette.datastructures import QueryParams

from deployrt.errors import OptionError
from deployrt.vision.model import Model

MAX_REPORTED_PROBLEMS = 8
_MAX_NAME = 100
_QUERIES_KEPT = 64

Given = tuple[tuple[str, float], ...]  # Checked keywords, by name. Equal ones may share a batch.

# Those that OpenAPI explains. A model's other keywords are plain numbers, which it checks itself.
THRESHOLDS = {
    "conf_threshold": "Keep scores above this",
    "nms_iou_threshold": "Suppress overlaps above this",
}
_FRACTION: TypeAdapter[float] = TypeAdapter(Annotated[float, Field(ge=0, le=1)])
_NUMBER: TypeAdapter[float] = TypeAdapter(Annotated[float, Field(allow_inf_nan=False)])
_WHOLE: TypeAdapter[Any] = TypeAdapter(int)


class Keywords:
    """``model`` is None for a predictor of the user's, which may take the thresholds."""

    def __init__(self, name: str, model: Model[Any] | None) -> None:
        self._name, self._model = name, model
        defaults = dict.fromkeys(THRESHOLDS, 0.0) if model is None else model.keywords
        self._types = {keyword: _type(keyword, value) for keyword, value in defaults.items()}
        self._in_query = functools.lru_cache(_QUERIES_KEPT)(self._merged)

    def given(self, query: bytes, in_body: Mapping[str, Any]) -> Given:
        """A request's keywords. Most requests repeat an earlier query, and have no others."""
        return self._merged(query, in_body) if in_body else self._in_query(query)

    def _merged(self, query: bytes, in_body: Mapping[str, Any] | None = None) -> Given:
        return tuple(sorted(self.check({**QueryParams(query), **(in_body or {})}).items()))

    def among(self, values: Mapping[str, Any] | None) -> dict[str, Any]:
        """Pick keywords out of FastDeploy's ``parameters``, which may hold anything.

        A threshold that the model lacks is picked too, so that ``check`` refuses it.
        """
        return {
            keyword: value
            for keyword, value in (values or {}).items()
            if value is not None and (keyword in self._types or keyword in THRESHOLDS)
        }

    def check(self, given: Mapping[str, Any]) -> dict[str, float]:
        """The values as numbers, or a 422 that names each bad one."""
        checked, problems = {}, []
        for keyword, value in given.items():
            if keyword not in self._types:
                takes = ", ".join(self._types) or "no parameters"
                problems.append((keyword, "extra_forbidden", f"{self._name} takes only {takes}"))
                continue
            try:
                checked[keyword] = self._types[keyword].validate_python(value)
                if self._model is not None:
                    self._model.settings_for("call", **{keyword: checked[keyword]})
            except ValidationError as error:
                problems += [(keyword, one["type"], one["msg"]) for one in error.errors()]
            except OptionError as error:
                problems.append((keyword, "value_error", str(error)))
        if problems:
            detail = [
                {"type": kind, "loc": [keyword[:_MAX_NAME]], "msg": message}
                for keyword, kind, message in problems[:MAX_REPORTED_PROBLEMS]
            ]
            raise HTTPException(422, detail)
        return checked


def openapi_parameters(defaults: Mapping[str, float]) -> list[dict[str, Any]]:
    return [
        {
            "name": keyword,
            "in": "query",
            "description": THRESHOLDS.get(keyword, f"Replaces the model's own {keyword}"),
            "schema": _type(keyword, value).json_schema(),
        }
        for keyword, value in defaults.items()
    ]


def _type(keyword: str, default: float) -> TypeAdapter[float]:
    if keyword in THRESHOLDS:
        return _FRACTION
    return _WHOLE if isinstance(default, int) else _NUMBER
