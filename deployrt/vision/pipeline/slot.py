"""A model's pipeline, which one on a better backend may replace between two calls."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from deployrt.hub.sample import sample_photo
from deployrt.results.agreement import TOLERANCES, Agreement, Findings
from deployrt.runtime.network import Network
from deployrt.runtime.slot import Slot
from deployrt.vision.pipeline import open_pipeline
from deployrt.vision.pipeline.base import Pipeline
from deployrt.vision.pipeline.device import DevicePipeline
from deployrt.vision.pipeline.spec import ModelSpec

Item = TypeVar("Item")
Out = TypeVar("Out")
_FAINT = 0.01  # For a model that sees nothing of its own in the bundled photo.


class PipelineSlot(Slot[Pipeline[Any]]):
    def __init__(self, spec: ModelSpec, network: Network) -> None:
        self._spec = spec
        super().__init__(network)

    def make_rig(self, network: Network) -> Pipeline[Any]:
        return open_pipeline(self._spec, network)

    def hand_over(self, old: Pipeline[Any], new: Pipeline[Any]) -> None:
        new.network_seconds = old.network_seconds

    def disagreement(self, rig: Pipeline[Any], reference: Pipeline[Any]) -> str | None:
        if isinstance(reference, DevicePipeline) and not isinstance(rig, DevicePipeline):
            return "it would refuse images that are on the GPU"
        given: dict[str, float] = {}
        expected = self._findings(reference, given)
        if not len(expected.kept) and "conf_threshold" in self._spec.keywords:
            given["conf_threshold"] = _FAINT
            expected = self._findings(reference, given)
        exact = all(one.network.session.precision == "fp32" for one in (rig, reference))
        tally = Agreement()
        tally.add(expected, self._findings(rig, given), TOLERANCES["fp32" if exact else "fp16"])
        if tally.holds:
            return None
        return (
            f"of {tally.detections} in a photo, {tally.missing} are missing, {tally.extra} extra, "
            f"{tally.beyond_tolerance} too far off and {tally.close_calls} close calls"
        )

    def _findings(self, pipeline: Pipeline[Any], given: dict[str, float]) -> Findings:
        batch = [pipeline.accept(sample_photo())]
        (kept,) = pipeline.run(batch, self._spec.settings_for("verify", **given))
        (loose,) = pipeline.run(batch, self._spec.settings_for("loose", **given))
        return Findings(kept, loose)

    def across_moves(
        self, items: Iterable[Item], run: Callable[[Pipeline[Any], Iterable[Item]], Iterator[Out]]
    ) -> Iterator[Out]:
        """``run(pipeline, items)``, which goes on with the new pipeline if there comes one."""
        pipeline = self.rig
        if pipeline.network.successor is None:
            return run(pipeline, items)
        return self._in_two_parts(iter(items), run)

    def _in_two_parts(
        self, items: Iterator[Item], run: Callable[[Pipeline[Any], Iterable[Item]], Iterator[Out]]
    ) -> Iterator[Out]:
        def until_moved(first: Pipeline[Any]) -> Iterator[Item]:
            for item in items:
                yield item
                if self.rig is not first:
                    return

        pipeline = self.rig
        yield from run(pipeline, until_moved(pipeline))
        if self.rig is not pipeline:
            pipeline = self.rig  # Frees the old one.
            yield from run(pipeline, items)
