"""All that is known of a model of several networks before any backend starts."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any, Generic

from deployrt.vision.pipeline.decoder import S, Use
from deployrt.vision.pipeline.spec import Keywords, ModelSpec

if TYPE_CHECKING:
    from deployrt.vision.composite import Composite


@dataclass(frozen=True)
class CompositeSpec(Keywords, Generic[S]):
    """``settings`` is a frozen dataclass, whose fields are the keywords of a call. A subclass
    with other keywords overrides ``keywords`` and ``settle``."""

    model: type[Composite[Any]]
    roles: tuple[str, ...]  # A word for each part, such as "detection".
    parts: tuple[ModelSpec, ...]
    settings: S
    labels: tuple[str, ...] = ()
    # For each part, the batch that TensorRT builds for unless the user has chosen one.
    batches: tuple[int, ...] = ()

    @property
    def family(self) -> str:  # type: ignore[override]
        return self.model.__name__

    @property
    def keywords(self) -> dict[str, float]:
        return asdict(self.settings)  # type: ignore[call-overload]

    def settings_for(self, use: Use = "call", **given: Any) -> S:
        """The settings for ``use`` with the ``given`` keywords. None counts as not given."""
        return self.settle(use, {name: one for name, one in given.items() if one is not None})

    def settle(self, use: Use, given: Mapping[str, Any]) -> S:
        self.refuse_unknown(given)
        return replace(self.settings, **given) if given else self.settings  # type: ignore[type-var]

    def describe(self) -> dict[str, Any]:
        """Plain values for ``inspect``."""
        return self.keywords


Spec = ModelSpec[Any, Any] | CompositeSpec[Any]
