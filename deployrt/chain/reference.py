"""One unoptimised backend's opinion of another's outputs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cached_property

import numpy as np
import onnx
import onnx_ir as ir

from deployrt.backends.base import LoadRequest, Session
from deployrt.chain.agreement import COARSE, FINE, Rounding, rows_differ, values_differ
from deployrt.chain.samples import Arrays, shaken
from deployrt.errors import UnsupportedModelError
from deployrt.formats.store import ModelStore
from deployrt.graph.output_traits import Traits, find_traits
from deployrt.graph.reverse_ties import reverse_ties
from deployrt.graph.serialize import to_bytes
from deployrt.graph.target import Target
from deployrt.log import logger

Run = tuple[Arrays, Arrays | Exception]  # Inputs, and what the backend on trial made of them.


def run(session: Session, feeds: Arrays) -> Arrays:
    return {name: np.array(output) for name, output in session.infer(feeds).items()}


class Reference:
    """Where outputs are close, it costs a load and a run. It looks deeper only where not."""

    def __init__(
        self, load: Callable[[LoadRequest], Session], request: LoadRequest, reads_onnx: bool
    ) -> None:
        self._load, self._request, self._reads_onnx = load, request, reads_onnx

    def objection(self, runs: Sequence[Run], half: bool) -> str | None:
        """What it finds wrong with these runs. Raises if it cannot judge the first."""
        with closing(self._load(self._request)) as session:
            problem = self._judge(session, runs[0], half)
            for later in () if problem else runs[1:]:
                try:
                    if problem := self._judge(session, later, half):
                        return f"{problem} after a change of size or batch"
                except Exception as error:  # Many graphs leave a size free, and take only one.
                    logger.debug("The reference cannot run a second shape: %s", error)
        return problem

    def _judge(self, session: Session, tried: Run, half: bool) -> str | None:
        feeds, found = tried
        expected, rounding = run(session, feeds), COARSE if half else FINE
        if isinstance(found, Exception):
            return f"it fails on a photo: {found}"

        def differing(names: Sequence[str]) -> list[str]:
            return [name for name in names if values_differ(found[name], expected[name], rounding)]

        if not (doubtful := differing(list(expected))):
            return None
        traits = self._traits
        rounding = COARSE if traits.coarse else rounding
        if not (doubtful := differing([name for name in doubtful if name not in traits.random])):
            return None
        others = self._other_runs(session, feeds, rounding, doubtful)
        batch = max((len(array) for array in feeds.values() if array.ndim > 1), default=1)
        for name in doubtful:
            pair, rest = (found[name], expected[name]), [other[name] for other in others]
            if name in traits.selected:
                problem = rows_differ(*pair, rounding, rest, batch)
            else:
                problem = values_differ(*pair, rounding, rest)
            if problem:
                return f"its output {name!r} {problem}"
        return None

    def _other_runs(
        self, session: Session, feeds: Arrays, rounding: Rounding, names: Sequence[str]
    ) -> list[Arrays]:
        """Other outputs that are just as right."""
        moved = [one for seed in (1, 2) for one in shaken(feeds, rounding.shake, seed)]
        others = [run(session, one) for one in moved]
        if self._reads_onnx and self._traits.ranks and not self._traits.selected.isdisjoint(names):
            request = replace(self._request, store=_LastOfTies(self._request.store))
            with closing(self._load(request)) as twin:
                others.append(run(twin, feeds))
        return others

    @cached_property
    def _traits(self) -> Traits:
        try:
            return find_traits(_parsed(self._request.onnx()))
        except UnsupportedModelError:  # Only Paddle runs it, so any output may be a selection.
            return Traits(selected=frozenset(one.name for one in self._request.store.info.outputs))


class _LastOfTies(ModelStore):
    def __init__(self, store: ModelStore) -> None:
        vars(self).update(vars(store))

    def onnx(self, target: Target) -> bytes:
        model = _parsed(super().onnx(target))
        reverse_ties(model)
        return to_bytes(model)


def _parsed(graph: bytes) -> ir.Model:
    return ir.from_proto(onnx.load_from_string(graph))
