"""All that is known of a model before any backend starts."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from deployrt.errors import OptionError
from deployrt.formats.store import ModelStore
from deployrt.ops.image.preprocessing import Preprocessing
from deployrt.vision.pipeline.decoder import Decoder, S, Use

D = TypeVar("D", bound=Decoder[Any, Any])

_OLD_FIELDS = {"model": "store", "head": "decoder", "nms": "settings"}


class Keywords:
    """What the specs of one network and of several share."""

    family: str

    @property
    def keywords(self) -> dict[str, float]:
        """What a call or a request may override, with its value."""
        raise NotImplementedError

    def refuse_unknown(self, keywords: Iterable[str]) -> None:
        known = self.keywords
        for name in keywords:
            if name not in known:
                raise OptionError(
                    f"{name} does not apply to {self.family}, which takes "
                    f"{' and '.join(known) or 'no settings'}"
                )


@dataclass(frozen=True)
class ModelSpec(Keywords, Generic[D, S]):
    """A network's image input is its only one of rank 4. ``scale_factor`` and ``im_shape`` are
    bound by name; no other input is allowed."""

    family: str  # The name of the model class, such as "PPYOLOE".
    store: ModelStore
    preprocessing: Preprocessing
    decoder: D
    settings: S
    labels: tuple[str, ...] = ()

    @property
    def parts(self) -> tuple[ModelSpec[D, S], ...]:
        """One spec for each network."""
        return (self,)

    @property
    def keywords(self) -> dict[str, float]:
        return self.decoder.keywords(self.settings)

    def settings_for(self, use: Use = "call", **given: Any) -> S:
        """The settings for ``use`` with the ``given`` keywords. None counts as not given."""
        given = {name: value for name, value in given.items() if value is not None}
        if use == "call" and not given:
            return self.settings
        return self.decoder.settings_for(self, use, given)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({_OLD_FIELDS.get(name, name): value for name, value in state.items()})
