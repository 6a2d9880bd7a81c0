"""A model together with the cache of what has been made from it."""

from __future__ import annotations

import gc
import json
from collections.abc import Callable
from dataclasses import asdict
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from deployrt.cache import Cache, make_key
from deployrt.errors import ModelError
from deployrt.formats.source import CutNms, ModelSource, NetworkInfo, content_digest
from deployrt.graph.target import Target
from deployrt.log import warn_once
from deployrt.ops.nms.settings import NmsSettings
from deployrt.option import RuntimeOption
from deployrt.tensors import TensorSpec


class ModelStore:
    """Converts a model at most once per target, and on a warm start not at all."""

    def __init__(self, source: ModelSource, option: RuntimeOption | None = None) -> None:
        self.source = source
        self.cache = Cache.from_option(option or RuntimeOption())

    @cached_property
    def _fingerprint(self) -> str:
        return self.source.fingerprint()

    @cached_property
    def key(self) -> str:
        """Stands for the model's content."""
        return make_key(type(self.source).__name__, self._fingerprint)

    @cached_property
    def info(self) -> NetworkInfo:
        def describe() -> bytes:
            return json.dumps(asdict(self.source.describe())).encode()

        info = _info_from_json(json.loads(self._cached("info", None, describe)))
        for note in info.notes:
            warn_once(f"{self.source.name}: {note}")
        return info

    def onnx(self, target: Target) -> bytes:
        """The serialized network, adapted to ``target``."""

        def convert() -> bytes:
            from deployrt.graph.adapt import adapt
            from deployrt.graph.serialize import to_bytes

            graph = to_bytes(adapt(self.source.to_onnx(), target))
            gc.collect()  # Graphs are cycles, so their weights would linger while a backend loads.
            return graph

        return self._cached("graph", target, convert)

    def graph_digest(self, target: Target) -> str:
        """A digest of ``onnx(target)``, remembered so that a warm start need not load the graph.

        Engines are keyed by it, so they survive an upgrade that leaves the graph as it was.
        """
        return self._cached(
            "digest", target, lambda: content_digest([self.onnx(target)]).encode()
        ).decode()

    def _cached(self, kind: str, target: Target | None, build: Callable[[], bytes]) -> bytes:
        def build_from_the_same_files() -> bytes:
            made = build()
            if self.source.fingerprint() != self._fingerprint:
                raise ModelError(f"{self.source.name} changed while it was in use. Load it again.")
            return made

        key = make_key(self.key, target and asdict(target))
        facts = {"converter": _converter_digest()}
        return self.cache.get_or_build(
            kind, key, build_from_the_same_files, self.source.name, facts
        )

    def __getstate__(self) -> dict[str, Any]:
        # Another process reads the files afresh.
        return {"source": self.source, "cache": self.cache}


@cache
def _converter_digest() -> str:
    """Changes with the code that converts, so an upgrade never meets a stale graph."""
    package = Path(__file__).parent.parent
    folders = (package / "formats", package / "graph")
    return content_digest(sorted(path for folder in folders for path in folder.rglob("*.py")))


def _info_from_json(record: dict[str, Any]) -> NetworkInfo:
    def tensor(fields: dict[str, Any]) -> TensorSpec:
        return TensorSpec(fields["name"], tuple(fields["shape"]), fields["dtype"])

    cut = record["nms"] and CutNms(
        NmsSettings(**record["nms"]["settings"]),
        record["nms"]["boxes"],
        record["nms"]["scores"],
        tuple((tensor(fields), role) for fields, role in record["nms"]["outputs"]),
    )
    inputs, outputs = (tuple(map(tensor, record[side])) for side in ("inputs", "outputs"))
    return NetworkInfo(inputs, outputs, cut, record["metadata"], tuple(record["notes"]))
