"""What every kind of model file offers to the rest of the runtime."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import xxhash

from deployrt.errors import ModelError
from deployrt.graph.target import PRECISION_KEY
from deployrt.ops.nms.settings import NmsSettings
from deployrt.tensors import TensorSpec

if TYPE_CHECKING:
    import onnx_ir as ir

# rows: [M, 6] of class, score, corners. counts: [N]. index: [M, 1] of image * anchors + anchor.
# The padded ones are those of TensorRT's plugins, with keep_top_k rows per image.
OutputRole = Literal[
    "rows",
    "counts",
    "index",
    "padded_counts",
    "padded_boxes",
    "padded_scores",
    "padded_classes",
    "network",
]


@dataclass(frozen=True)
class CutNms:
    """The NMS that was cut off a graph, and how to rebuild the model's own outputs."""

    settings: NmsSettings
    boxes: str  # The network output with corners [N, A, 4].
    scores: str  # The network output with scores [N, C, A].
    # The original outputs in order. A "network" one is still an output of the cut network.
    outputs: tuple[tuple[TensorSpec, OutputRole], ...]


@dataclass(frozen=True)
class NetworkInfo:
    """The network as backends run it: without its NMS, where that could be cut off."""

    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]
    nms: CutNms | None = None
    metadata: dict[str, str] = field(default_factory=dict)
    # Assumptions that the reader had to make. They are logged as warnings at every load.
    notes: tuple[str, ...] = ()

    @property
    def is_fp16(self) -> bool:
        """Whether the file itself was exported in half precision."""
        takes_half = any(spec.dtype == "float16" for spec in self.inputs)
        return takes_half or self.metadata.get(PRECISION_KEY) == "fp16"


class ModelSource(ABC):
    """A model on disk or in memory. Making one is cheap and imports no graph library.

    Damaged files raise ``ModelError``. Sound files that cannot become ONNX raise
    ``UnsupportedModelError`` from ``to_onnx``, so that another backend gets its turn.
    """

    name: str  # Names the model in messages: usually its path.
    format: str  # Such as "onnx" or "paddle".

    @property
    def files(self) -> tuple[Path, ...]:
        """The files that it reads, the one that names it first. A buffer is no file."""
        return ()

    @abstractmethod
    def fingerprint(self) -> str:
        """A digest of all that decides the network, computed without converting it."""

    @abstractmethod
    def describe(self) -> NetworkInfo:
        """The inputs and outputs of the network that ``to_onnx`` returns."""

    @abstractmethod
    def to_onnx(self) -> ir.Model:
        """A new graph that the caller may change. The same files give the same graph."""


def content_digest(parts: Iterable[Path | bytes]) -> str:
    """Digest files and buffers by content, for ``ModelSource.fingerprint``."""
    whole = xxhash.xxh3_128()
    for part in parts:
        whole.update(xxhash.xxh3_128_digest(part) if isinstance(part, bytes) else file_digest(part))
    return whole.hexdigest()


def file_digest(path: Path) -> bytes:
    digest = xxhash.xxh3_128()
    try:
        with path.open("rb") as file:
            while block := file.read(1 << 20):
                digest.update(block)
    except OSError as error:
        raise ModelError(f"Cannot read {path}: {error.strerror}") from error
    return digest.digest()


def check_model_file(path: Path) -> None:
    """Refuse a file that is missing, unreadable, empty, or a Git LFS pointer."""
    if path.exists() and not path.is_file():
        raise ModelError(f"{path} is not a file")
    try:
        with path.open("rb") as file:
            start = file.read(64)
    except OSError as error:
        raise ModelError(f"Cannot read {path}: {error.strerror}") from error
    if not start:
        raise ModelError(f"{path} is empty. Copy or download it again.")
    if start.startswith(b"version https://git-lfs"):
        raise ModelError(f"{path} is a Git LFS pointer, not the file itself. Run git lfs pull.")
