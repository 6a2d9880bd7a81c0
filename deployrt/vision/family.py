"""A row of the table of families."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from deployrt.vision.clues import Evidence
from deployrt.vision.composite import Composite
from deployrt.vision.composite_spec import Spec
from deployrt.vision.network_model import NetworkModel


class Family(NamedTuple):
    """The row of a composite gets a ``Group`` where the others get ``Clues``."""

    name: str
    model: type[NetworkModel[Any] | Composite[Any]] | None  # None for what is only refused by name.
    recognise: Callable[[Any], Evidence | None]
    describe: Callable[..., Spec]  # (clues, option, **keywords)

    @property
    def keywords(self) -> list[str]:
        return keywords_of(self.describe)

    @property
    def is_composite(self) -> bool:
        return self.model is not None and issubclass(self.model, Composite)


def keywords_of(function: Callable[..., Any]) -> list[str]:
    parameters = inspect.signature(function).parameters.values()
    return [one.name for one in parameters if one.kind is one.KEYWORD_ONLY]


def sibling(module: Any, model: type[NetworkModel[Any]]) -> Family:
    """A row of a module that serves several families, and takes the name first."""
    name = model.__name__
    return Family(name, model, partial(module.recognise, name), partial(module.describe, name))
