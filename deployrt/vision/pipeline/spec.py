"""All that makes a model a detector, known before any backend starts."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from deployrt.formats.store import ModelStore
from deployrt.ops.image.preprocessing import Preprocessing
from deployrt.ops.nms.settings import NmsSettings

if TYPE_CHECKING:
    from deployrt.vision.detection.decoder import BoxDecoder

_OLD_FIELDS = {"model": "store", "head": "decoder", "nms": "settings"}


@dataclass(frozen=True)
class ModelSpec:
    """A network's image input is its only one of rank 4. ``scale_factor`` and ``im_shape`` are
    bound by name; no other input is allowed."""

    family: str  # The name of the model class, such as "PPYOLOE".
    store: ModelStore
    preprocessing: Preprocessing
    decoder: BoxDecoder
    settings: NmsSettings
    labels: tuple[str, ...] = ()

    @property
    def head_dtypes(self) -> list[str]:
        return [one.dtype for one in self.store.info.outputs if one.name in self.decoder.outputs]

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({_OLD_FIELDS.get(name, name): value for name, value in state.items()})
