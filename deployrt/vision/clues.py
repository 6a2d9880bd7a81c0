"""What a model's files say about its family, read when a family asks for it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from enum import IntEnum
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from deployrt.formats.open import File, open_source
from deployrt.formats.store import ModelStore
from deployrt.formats.tail import Tails
from deployrt.option import ModelFormat, RuntimeOption
from deployrt.tensors import TensorSpec

T = TypeVar("T")

_BARE_WEIGHTS = ("wts", "detr")


class Rank(IntEnum):
    """How much a piece of evidence counts."""

    NOTHING = 0  # The row only has the best words for a file that no family claims.
    HINT = 1  # A configuration that lies beside the model, but does not fit it.
    SHAPE = 2
    GRAPH = 3
    NAMES = 4  # Of tensors.
    METADATA = 5  # Or a configuration that fits the graph's inputs, or a family's own format.
    SIDECAR = 6
    KEYWORD = 7  # The caller named the family.


class Evidence(NamedTuple):
    rank: Rank
    reason: str  # A clause about the file, such as "its metadata gives the task detect".


class Clues:
    """Bare weights have no tensors, metadata or graph until their family builds a network."""

    def __init__(
        self,
        model_file: File,
        option: RuntimeOption | None = None,
        keywords: Mapping[str, Any] | None = None,
        params_file: File | None = None,
        model_format: ModelFormat = ModelFormat.AUTOREC,
        pointed_at: Path | None = None,  # What the caller gave, if it led to ``model_file``.
    ) -> None:
        self.source = open_source(model_file, params_file, model_format)
        self.store = ModelStore(self.source, option)
        self.name, self.format = self.source.name, self.source.format
        self.keywords = {key: value for key, value in (keywords or {}).items() if value is not None}
        self.folder: Path | None = None  # None for a model in memory.
        if not isinstance(model_file, bytes | bytearray | memoryview):
            path = Path(self.name)
            self.folder = path if path.is_dir() else path.parent
        self._given = pointed_at.name if pointed_at else ""
        self._has_graph = self.format not in _BARE_WEIGHTS
        self._answers: dict[Callable[[Clues], Any], Any] = {}

    @property
    def inputs(self) -> tuple[TensorSpec, ...]:
        return self.store.info.inputs if self._has_graph else ()

    @property
    def outputs(self) -> tuple[TensorSpec, ...]:
        return self.store.info.outputs if self._has_graph else ()

    @property
    def names(self) -> set[str]:
        """Of all inputs and outputs."""
        return {tensor.name for tensor in (*self.inputs, *self.outputs)}

    @property
    def metadata(self) -> Mapping[str, str]:
        return self.store.info.metadata if self._has_graph else {}

    @property
    def tails(self) -> Tails:
        """A cold start reads the graph once more for this, so ask cheaper questions first."""
        return self.store.tails if self._has_graph else Tails()

    def beside(self, *names: str) -> Path | None:
        """The first of these files in the model's folder. One that the caller gave comes first."""
        if self.folder is None:
            return None
        paths = (self.folder / name for name in sorted(names, key=lambda name: name != self._given))
        return next((path for path in paths if path.exists()), None)

    def ask(self, question: Callable[[Clues], T]) -> T:
        """``question(self)``, worked out once however many rows ask."""
        if question not in self._answers:
            self._answers[question] = question(self)
        return self._answers[question]


def listed(tensors: tuple[TensorSpec, ...]) -> str:
    return ", ".join(f"{t.name} {t.dtype} {list(t.shape)}" for t in tensors[:8]) or "nothing"
