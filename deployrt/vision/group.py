"""What a folder of several models says about the composite that they make."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from deployrt.errors import ModelError
from deployrt.option import RuntimeOption
from deployrt.vision.clues import Clues
from deployrt.vision.pipeline.spec import ModelSpec

MOST_MEMBERS = 3


class Group:
    """A composite's row is asked about this, as other rows are about ``Clues``."""

    def __init__(
        self,
        folder: Path,
        models: Sequence[Path],
        option: RuntimeOption | None,
        keywords: Mapping[str, Any],
    ) -> None:
        self.folder, self.name, self._option = folder, str(folder), option
        self.members = [Clues(model, option) for model in models]
        self.keywords = {key: value for key, value in keywords.items() if value is not None}

    def task_of(self, member: Clues) -> str | None:
        """The task that ``load`` would find for this member alone, if any."""
        from deployrt.vision.families import choose

        with suppress(ModelError):
            row, _ = choose(member)
            return row.model.task if row.model else None
        return None

    def spec_of(self, member: Clues, **keywords: Any) -> ModelSpec:
        """The spec that ``load`` would make of this member alone."""
        from deployrt.vision.loader import identify

        return identify(member.name, self._option, **keywords)[0].parts[0]
