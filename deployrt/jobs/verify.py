"""Comparing every backend and precision with a reference on the CPU."""

from __future__ import annotations

import os
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import numpy as np

from deployrt.chain import CANDIDATES, Candidate
from deployrt.errors import BackendError, InputError, NoBackendError, OptionError
from deployrt.hub.sample import sample_photo
from deployrt.jobs.progress import OnProgress, Progress, reported
from deployrt.jobs.text import printable, reason_of
from deployrt.log import logger
from deployrt.media.files import find_sources
from deployrt.media.images import to_bgr
from deployrt.media.items import Item
from deployrt.option import Backend, RuntimeOption
from deployrt.results.agreement import TOLERANCES, Agreement, Findings, Tolerance
from deployrt.vision.composite_spec import Spec
from deployrt.vision.findings import what_it_finds
from deployrt.vision.flow import Wishes
from deployrt.vision.loader import load_spec, model_class, start_model
from deployrt.vision.model import Model
from deployrt.vision.runner import Runner

_USUAL_SIDE = 640  # The tolerances hold up to it, and grow with a larger image.

PathLike = str | os.PathLike[str]


@dataclass
class Check:
    backend: str
    precision: str
    verdict: str  # "agrees", "disagrees", "fails" or "unavailable".
    reason: str = ""
    agreement: Agreement | None = None
    differing_images: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Verification:
    reference: str  # The backend that the others were compared with.
    images: int
    checks: list[Check]
    unread: int  # Inputs that could not be read. The log names them.
    task: str = "detect"
    finds: str = "boxes"  # What was compared.

    @property
    def agrees(self) -> bool:
        """Whether something was compared, and all that could start agrees."""
        return {check.verdict for check in self.checks} - {"unavailable"} == {"agrees"}


def verify_backends(
    model: PathLike | Spec,
    sources: PathLike | Iterable[PathLike] = (),
    option: RuntimeOption | None = None,
    *,
    backends: Collection[str] | None = None,
    precisions: Collection[str] | None = None,
    max_images: int = 16,
    batch_size: int = 1,
    score_tolerance: float | None = None,
    box_tolerance: float | None = None,
    progress: OnProgress | None = None,
    **keywords: Any,
) -> Verification:
    """Do what ``deployrt verify`` does.

    ``model`` is a path, a name, or a loaded model's ``spec``. ``sources`` are images, folders and
    glob patterns, or else the bundled photo. ``backends`` and ``precisions`` narrow down what is
    checked, by name. ``keywords`` are the model's, such as ``conf_threshold``.
    """
    if unknown := sorted(set(backends or ()) - CANDIDATES.keys()):
        raise OptionError(f"There is no backend {unknown[0]!r}. They are: {', '.join(CANDIDATES)}")
    if min(max_images, batch_size) < 1:
        raise OptionError("max_images and batch_size must be at least 1")
    words = [sources] if isinstance(sources, str | os.PathLike) else list(sources)
    images, unread = _read(words or [sample_photo()], max_images)
    spec = load_spec(model, option) if isinstance(model, str | os.PathLike) else model
    trial = _Trial(spec, option or RuntimeOption(), images, keywords, progress, precisions)
    wanted = [
        (candidate, precision)
        for candidate in CANDIDATES.values()
        if backends is None or candidate.name in backends
        for precision in trial.precisions(candidate, precisions)
    ]
    name, reference = trial.reference({candidate.name for candidate, _ in wanted})
    if not any(len(findings.kept) for findings in reference):
        raise InputError(
            f"The reference finds nothing in {'these images' if words else 'the bundled photo'}, "
            "so there is nothing to compare. "
            f"Give other images{', or a lower --conf' * ('conf_threshold' in spec.keywords)}."
        )
    checks = [
        trial.check(candidate, precision, reference, batch_size, (score_tolerance, box_tolerance))
        for candidate, precision in wanted
        if (candidate.name, precision) != (name, "fp32") or batch_size > 1
    ]
    started = {check.backend for check in checks if check.verdict != "unavailable"}
    for check in checks:
        if check.verdict == "unavailable" and check.backend in started:
            check.verdict = "fails"  # The backend is there: it is this precision that breaks.
    return Verification(
        name, len(images), checks, unread, model_class(spec).task, what_it_finds(spec)
    )


def _read(words: Sequence[PathLike], most: int) -> tuple[dict[Path, np.ndarray], int]:
    """The images, and how many inputs could not be read."""
    sources, problems = find_sources(words)
    paths = [source.path for source in sources if not source.is_video]
    if len(paths) > most:
        logger.info("Using the first %d of %d images; see --max-images", most, len(paths))
    images = {}
    for path in paths[:most]:
        try:
            images[path] = to_bgr(path)
        except InputError as error:
            problems.append(error)
    if not images:
        raise InputError("\n".join(map(str, problems)) or "verify needs images, not videos")
    if len(paths) < len(sources):
        logger.warning("verify takes images, and leaves out %d video(s)", len(sources) - len(paths))
    for problem in problems:
        logger.error("%s", printable(problem))
    return images, len(problems)


class _Trial:
    """One model and its images, on one backend after another."""

    def __init__(
        self,
        spec: Spec,
        option: RuntimeOption,
        images: dict[Path, np.ndarray],
        keywords: dict[str, Any],
        progress: OnProgress | None,
        precisions: Collection[str] | None,
    ) -> None:
        self._is_quantised = any(part.store.is_quantised for part in spec.parts)
        coarse = "int8" if self._is_quantised else "bf16" if "bf16" in (precisions or ()) else ""
        self._spec = replace(spec, settings=spec.settings_for("verify", **keywords))
        if coarse and (least := self._spec.keywords.get("conf_threshold")):
            # A score may cross the threshold by all of its tolerance, and is then a close call.
            keywords = keywords | {
                "conf_threshold": max(least - TOLERANCES[coarse].score, least / 10)
            }
        self._loose = spec.settings_for("loose", **keywords)
        self._option, self._images, self._progress = option, images, progress

    def precisions(self, candidate: Candidate, asked: Collection[str] | None) -> list[str]:
        """Those to check. Only OpenVINO has BF16, which is checked only when it is asked for."""
        own = list(candidate.precisions)
        if asked is None:
            return ["int8"] * candidate.int8 if self._is_quantised else own
        own += ["bf16"] * (candidate.backend == Backend.OPENVINO) + ["int8"] * candidate.int8
        return [precision for precision in own if precision in asked]

    def reference(self, checked: set[str]) -> tuple[str, list[Findings]]:
        reasons = []
        judges = (one for one in CANDIDATES.values() if one.reference_rank is not None)
        # A backend that alone was asked for must not be its own reference while another can be.
        for judge in sorted(judges, key=lambda one: (checked == {one.name}, one.reference_rank)):
            try:
                return judge.name, self._find(judge, "fp32", batch_size=1)[1]
            except BackendError as error:
                reasons.append(f"\n  - {judge.name}: {reason_of(error)}")
        raise NoBackendError(f"No CPU backend can give a reference:{''.join(reasons)}")

    def check(
        self,
        candidate: Candidate,
        precision: str,
        reference: Sequence[Findings],
        batch_size: int,
        given: tuple[float | None, float | None],
    ) -> Check:
        """``given`` replaces the usual tolerances of scores and of pixels."""
        try:
            precision, found = self._find(candidate, precision, batch_size)
        except BackendError as error:
            verdict = "unavailable" if isinstance(error, NoBackendError) else "fails"
            return Check(candidate.name, precision, verdict, reason_of(error))
        usual = TOLERANCES.get("int8" if self._is_quantised else precision, TOLERANCES["fp16"])
        agreement, differing = Agreement(), {}
        pairs = cycle(zip(self._images.items(), reference, strict=True))
        for findings, ((path, image), expected) in zip(found, pairs, strict=False):
            pixels = given[1] or usual.pixels * max(1, max(image.shape) / _USUAL_SIDE)
            alone = Agreement()
            alone.add(expected, findings, Tolerance(given[0] or usual.score, pixels))
            agreement.merge(alone)
            if not alone.holds:
                differing[str(path)] = True
        if agreement.holds:
            return Check(candidate.name, precision, "agrees", "", agreement)
        return Check(candidate.name, precision, "disagrees", "", agreement, list(differing))

    def _find(
        self, candidate: Candidate, precision: str, batch_size: int
    ) -> tuple[str, list[Findings]]:
        """The precision really used, and the findings for the images, repeated to fill batches."""
        option = candidate.pin(self._option)
        # Left unset, it lets a file that was exported in FP16 run as it is.
        option.precision = None if precision == "fp32" and not self._is_quantised else precision
        if precision != "int8":
            option.trt_option.enable_fp16 = option.ort_option.enable_fp16 = precision == "fp16"
        if batch_size > 1:
            option.trt_option.max_batch_size = batch_size
        count = -(-len(self._images) // batch_size) * batch_size
        images = islice(cycle(self._images.items()), count)
        items = [Item(str(path), partial(to_bgr, image)) for path, image in images]

        def results(model: Model[Any], passes: Sequence[Hashable]) -> Iterator[Any]:
            for settings in passes:
                with (
                    Runner([model], max_batch=batch_size) as runner,
                    closing(runner.map(items, settings, Wishes(together=batch_size))) as records,
                ):
                    for record in records:
                        if record.error:
                            raise record.error
                        yield record.result

        with start_model(self._spec, option) as model:
            chosen = model.report.chosen
            both = results(model, (self._spec.settings, self._loose))
            found = list(
                reported(both, Progress(chosen.backend, "image", 0, 2 * count), self._progress)
            )
        return chosen.precision, list(map(Findings, found[:count], found[count:]))
