"""What a request may ask for, checked against its model's own keywords and classes."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, NamedTuple

from fastapi import HTTPException
from pydantic import Field, StrictInt, StrictStr, TypeAdapter, ValidationError
from starlette.datastructures import QueryParams

from deployrt.errors import OptionError
from deployrt.jobs.selection import class_ids
from deployrt.log import warn_once
from deployrt.vision.composite_spec import Spec
from deployrt.vision.model import Model

MAX_REPORTED_PROBLEMS = 8
_MAX_NAME, _MAX_MESSAGE = 100, 2000
_MAX_CLASS_CHARACTERS = 32_000
_QUERIES_KEPT = 64

Given = tuple[tuple[str, float], ...]  # Checked keywords, by name. Equal ones may share a batch.

THRESHOLDS = ("conf_threshold", "nms_iou_threshold")
_MEANINGS = {
    "conf_threshold": "Keep scores above this",
    "nms_iou_threshold": "Suppress overlaps above this",
    "agnostic_nms": "Let a box suppress those of other classes too",
    "classes": "Keep only these classes, by name or id, with commas between. Empty keeps all",
    "annotated": "jpeg or png: answer with the annotated picture. json: add it as a data: URL",
}
_FRACTION: TypeAdapter[Any] = TypeAdapter(Annotated[float, Field(ge=0, le=1)])
_NUMBER: TypeAdapter[Any] = TypeAdapter(Annotated[float, Field(allow_inf_nan=False)])
_WHOLE: TypeAdapter[Any] = TypeAdapter(int)
_TRUTH: TypeAdapter[Any] = TypeAdapter(bool)
_CLASSES: TypeAdapter[Any] = TypeAdapter(list[StrictStr | StrictInt])
_PICTURE: TypeAdapter[Any] = TypeAdapter(Literal["jpeg", "png", "json"])


class Asked(NamedTuple):
    keywords: Given
    classes: tuple[int, ...] = ()  # Those to keep. None of them means all.
    annotated: str | None = None


class Keywords:
    """``model`` is None for a predictor of the user's, which may take the thresholds.
    ``defaults`` stand in for what a request leaves out."""

    def __init__(
        self, name: str, model: Model[Any] | Spec | None, defaults: Mapping[str, Any] | None = None
    ) -> None:
        self._name, self._model = name, model
        own = dict.fromkeys(THRESHOLDS, 0.0) if model is None else model.keywords
        self._types = {keyword: _type(keyword, value) for keyword, value in own.items()}
        if model is not None:
            if _suppresses(model):
                self._types["agnostic_nms"] = _TRUTH
            self._types |= {"classes": _CLASSES, "annotated": _PICTURE}
        self.defaults = self.check(defaults or {})
        self._in_query = functools.lru_cache(_QUERIES_KEPT)(self._merged)

    def asked(self, query: bytes, in_body: Mapping[str, Any]) -> Asked:
        """Most requests repeat an earlier query, and have no other parameters."""
        return self._merged(query, in_body) if in_body else self._in_query(query)

    def _merged(self, query: bytes, in_body: Mapping[str, Any] | None = None) -> Asked:
        given = self.defaults | self.check({**in_query(query), **(in_body or {})})
        classes, annotated = given.pop("classes", ()), given.pop("annotated", None)
        return Asked(tuple(sorted(given.items())), classes, annotated)

    def among(self, values: Mapping[str, Any] | None) -> dict[str, Any]:
        """Pick keywords out of FastDeploy's ``parameters``, which may hold anything.

        A threshold that the model lacks is picked too, so that ``check`` refuses it.
        """
        known = {*self._types, *THRESHOLDS}
        return {k: value for k, value in (values or {}).items() if value is not None and k in known}

    def check(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """The values as numbers and class ids, or a 422 that names each bad one."""
        checked, problems = {}, []
        for keyword, value in given.items():
            if keyword not in self._types:
                takes = ", ".join(self._types)
                problems.append((keyword, "extra_forbidden", f"{self._name} takes only {takes}"))
            else:
                try:
                    checked[keyword] = self._checked(keyword, value)
                except ValidationError as error:
                    problems += [(keyword, one["type"], one["msg"]) for one in error.errors()]
                except ValueError as error:  # An OptionError, or an id of thousands of digits.
                    problems.append((keyword, "value_error", str(error)))
            if len(problems) >= MAX_REPORTED_PROBLEMS:
                break
        if problems:
            detail = [
                {"type": kind, "loc": [keyword[:_MAX_NAME]], "msg": message[:_MAX_MESSAGE]}
                for keyword, kind, message in problems[:MAX_REPORTED_PROBLEMS]
            ]
            raise HTTPException(422, detail)
        return checked

    def _checked(self, keyword: str, value: Any) -> Any:
        if self._model is not None and keyword == "classes":
            words = value if isinstance(value, list | tuple) else [value]
            if len(words) > _MAX_CLASS_CHARACTERS or len(str(words)) > _MAX_CLASS_CHARACTERS:
                raise OptionError(f"The list is longer than {_MAX_CLASS_CHARACTERS:,} characters")
            words = [word for word in _CLASSES.validate_python(words) if word != ""]
            return class_ids(words, self._model.labels) if words else ()
        value = self._types[keyword].validate_python(value)
        if self._model is not None and keyword != "annotated":
            self._model.settings_for("call", **{keyword: value})
        return value

    def openapi_parameters(self) -> list[dict[str, Any]]:
        return [
            {
                "name": keyword,
                "in": "query",
                "description": _MEANINGS.get(keyword, f"Replaces the model's own {keyword}"),
                "schema": {"type": "string"} if kind is _CLASSES else kind.json_schema(),
            }
            for keyword, kind in self._types.items()
        ]


def by_name(fields: Iterable[tuple[str, str]]) -> dict[str, Any]:
    """Those of a query or a form. ``classes`` may be repeated; of the others the last counts."""
    values: dict[str, Any] = {}
    for name, value in fields:
        if name == "classes":
            values.setdefault(name, []).append(value)
        else:
            values[name] = value
    return values


def in_query(query: bytes) -> dict[str, Any]:
    return by_name(QueryParams(query).multi_items())


def shared_out(
    defaults: Mapping[str, Any], models: Mapping[str, Model[Any] | Spec]
) -> dict[str, dict[str, Any]]:
    """For each model, the defaults that it takes. One that no model takes is an error."""
    taken: dict[str, dict[str, Any]] = {name: {} for name in models}
    for keyword, value in defaults.items():
        refusals = {}
        for name, model in models.items():
            try:
                Keywords(name, model, {keyword: value})
                taken[name][keyword] = value
            except HTTPException as error:
                refusals[name] = in_words(error.detail)
        if len(refusals) == len(models):
            raise OptionError(f"Cannot set the default {next(iter(refusals.values()))}")
        for name, reason in refusals.items():
            warn_once(f"The model {name} runs without the default {reason}")
    return taken


def in_words(detail: Any) -> str:
    """A refusal's ``detail`` as one text."""
    if isinstance(detail, str):
        return detail
    return "; ".join(
        ": ".join(filter(None, [".".join(map(str, one["loc"])), one["msg"]])) for one in detail
    )


def _suppresses(model: Model[Any] | Spec) -> bool:
    try:
        model.settings_for("call", agnostic_nms=False)
    except OptionError:
        return False
    return True


def _type(keyword: str, default: float) -> TypeAdapter[Any]:
    if keyword in THRESHOLDS:
        return _FRACTION
    if isinstance(default, bool):
        return _TRUTH
    return _WHOLE if isinstance(default, int) else _NUMBER
