"""A row of the table of families."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from deployrt.vision.clues import Clues, Evidence
from deployrt.vision.network_model import NetworkModel
from deployrt.vision.pipeline.spec import ModelSpec


class Family(NamedTuple):
    name: str
    model: type[NetworkModel[Any]] | None  # None for what is only refused by name.
    recognise: Callable[[Clues], Evidence | None]
    describe: Callable[..., ModelSpec]  # (clues, option, **keywords)

    @property
    def keywords(self) -> list[str]:
        parameters = inspect.signature(self.describe).parameters.values()
        return [one.name for one in parameters if one.kind is one.KEYWORD_ONLY]


def sibling(module: Any, model: type[NetworkModel[Any]]) -> Family:
    """A row of a module that serves several families, and takes the name first."""
    name = model.__name__
    return Family(name, model, partial(module.recognise, name), partial(module.describe, name))
