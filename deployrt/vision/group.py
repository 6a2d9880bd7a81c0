"""What a folder of several models says about the composite that they make."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from deployrt.vision.clues import Clues
from deployrt.vision.pipeline.spec import ModelSpec


class Group(NamedTuple):
    """A composite's row is asked about this, as other rows are about ``Clues``."""

    name: str  # The folder.
    members: list[Clues]
    keywords: dict[str, Any]
    task_of: Callable[[Clues], str | None]  # What ``load`` would find for a member alone.
    spec_of: Callable[..., ModelSpec]  # (member, **keywords), likewise.
