"""A model together with the cache of what has been made from it."""

from __future__ import annotations

import gc
import json
from collections.abc import Callable
from dataclasses import asdict
from functools import cache, cached_property
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from deployrt.cache import make_key
from deployrt.cache.unpacked import hold_copy
from deployrt.errors import ModelError, UnsupportedModelError
from deployrt.formats.engine import EngineSource
from deployrt.formats.records import as_record
from deployrt.formats.source import ModelSource, NetworkInfo, content_digest
from deployrt.formats.tail import Tails
from deployrt.graph.target import Target
from deployrt.log import warn_once
from deployrt.option import RuntimeOption

T = TypeVar("T")


class ModelStore:
    """Converts a model at most once per target, and on a warm start not at all."""

    _pickled_fingerprint: str | None = None

    def __init__(self, source: ModelSource, option: RuntimeOption | None = None) -> None:
        option = option or RuntimeOption()
        self.source, self.cache = source, option.open_cache()
        self._held = hold_copy(source.name)  # Eviction spares an unpacked archive that is in use.
        if isinstance(source, EngineSource):
            source.use_gpu(option.device_id, option.cuda_driver)

    @cached_property
    def _fingerprint(self) -> str:
        found = self.source.fingerprint()
        if self._pickled_fingerprint not in (None, found):
            raise ModelError(
                f"{self.source.name} has changed since its model was pickled, so the pickled class "
                "names and settings may not fit it. Load it again."
            )
        return found

    @cached_property
    def key(self) -> str:
        """Stands for the model's content."""
        return make_key(type(self.source).__name__, self._fingerprint)

    @cached_property
    def info(self) -> NetworkInfo:
        info = self.remember("network", NetworkInfo, self.source.describe)
        for note in info.notes:
            warn_once(f"{self.source.name}: {note}")
        return info

    @cached_property
    def tails(self) -> Tails:
        """How the graph ends. Empty for an engine, or a model that cannot become ONNX."""

        def walk() -> Tails:
            from deployrt.formats.onnx.tails import read_tails

            try:
                return read_tails(self.source.to_onnx())
            except UnsupportedModelError:
                return Tails()

        return self.remember("tails", Tails, walk)

    @cached_property
    def layer_counts(self) -> tuple[int, int]:
        """Its layers that are quantised, and all that have weights. 0 if it has no graph."""

        def count() -> tuple[int, int]:
            from deployrt.graph.quantised import count_layers

            try:
                return count_layers(self.source.to_onnx())
            except UnsupportedModelError:
                return 0, 0

        quantised, layers = self.remember("layer counts", tuple[int, ...], count)
        return quantised, layers

    @property
    def is_quantised(self) -> bool:
        return self.layer_counts[0] > 0

    def remember(self, question: str, kind: type[T], find: Callable[[], T]) -> T:
        """A fact about the model, found once. If ``find`` raises, nothing is kept."""
        data = self._cached(
            "info", question, lambda: json.dumps(msgspec.to_builtins(find())).encode()
        )
        try:
            return as_record(json.loads(data), kind, question)
        except ValueError as error:
            warn_once(f"Cannot use what is cached about {self.source.name}: {error}")
            return find()

    def onnx(self, target: Target) -> bytes:
        """The serialized network, adapted to ``target``."""

        def convert() -> bytes:
            from deployrt.graph.adapt import adapt
            from deployrt.graph.serialize import to_bytes

            graph = to_bytes(adapt(self.source.to_onnx(), target))
            gc.collect()  # Graphs are cycles, so their weights would linger while a backend loads.
            return graph

        return self._cached("graph", asdict(target), convert)

    def graph_digest(self, target: Target) -> str:
        """A digest of ``onnx(target)``, remembered so that a warm start need not load the graph.

        Engines are keyed by it, so they survive an upgrade that leaves the graph as it was.
        """
        return self._cached(
            "digest", asdict(target), lambda: content_digest([self.onnx(target)]).encode()
        ).decode()

    def _cached(self, kind: str, detail: object, build: Callable[[], bytes]) -> bytes:
        def build_from_the_same_files() -> bytes:
            made = build()
            if self.source.fingerprint() != self._fingerprint:
                raise ModelError(f"{self.source.name} changed while it was in use. Load it again.")
            return made

        key = make_key(self.key, detail)
        facts = {"converter": _converter_digest()}
        return self.cache.get_or_build(
            kind, key, build_from_the_same_files, self.source.name, facts
        )

    def __getstate__(self) -> dict[str, Any]:
        # Another process reads the files afresh, and must find what this one found.
        known = vars(self).get("_fingerprint", self._pickled_fingerprint)
        return {"source": self.source, "cache": self.cache, "_pickled_fingerprint": known}


@cache
def _converter_digest() -> str:
    """Changes with the code that converts, so an upgrade never meets a stale graph."""
    package = Path(__file__).parent.parent
    patterns = ("formats/**/*.py", "graph/**/*.py", "ops/nms/settings.py")
    return content_digest(sorted(path for pattern in patterns for path in package.glob(pattern)))
