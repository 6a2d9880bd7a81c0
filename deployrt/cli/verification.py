"""The work of ``deployrt verify``."""

from __future__ import annotations

import argparse
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass, field, replace
from itertools import cycle, islice
from pathlib import Path

import numpy as np

from deployrt.chain import CANDIDATES, Candidate
from deployrt.cli.backends import asked_candidates, reason_of
from deployrt.cli.common import ExitCode, option_from
from deployrt.cli.console import print_json, print_table, printable, progress_bar
from deployrt.errors import BackendError, InputError, NoBackendError
from deployrt.hub.sample import sample_photo
from deployrt.log import logger
from deployrt.media.files import find_sources
from deployrt.option import Backend, Device, RuntimeOption
from deployrt.results.agreement import Agreement, Findings, Tolerance
from deployrt.results.detection import DetectionResult
from deployrt.vision.loader import load_spec, start_detector
from deployrt.vision.pipeline.spec import ModelSpec
from deployrt.vision.prefetch import read_images

JSON_VERSION = 1
# For an image of up to _USUAL_SIDE pixels. A larger one magnifies the same error of the network.
TOLERANCES = {"fp32": Tolerance(0.002, 0.5), "fp16": Tolerance(0.03, 4.0)}
_USUAL_SIDE = 640
# Paddle comes first because it runs the original files, and so checks our conversion too.
_REFERENCES = ("paddle", "onnxruntime", "openvino")


@dataclass
class Check:
    backend: str
    precision: str
    verdict: str  # "agrees", "disagrees", "fails" or "unavailable".
    reason: str = ""
    agreement: Agreement | None = None
    differing_images: list[str] = field(default_factory=list)


def verify(args: argparse.Namespace) -> int:
    if args.fp16 and args.device is None:
        args.device = (Device.GPU, 0)
    option = option_from(args)
    images, unread = _read(args)
    spec = load_spec(args.model, option)
    wanted = list(_wanted(args, option))
    name, reference = _reference(spec, option, images, args, {one.name for one, _ in wanted})
    if not any(len(findings.kept) for findings in reference):
        raise InputError(
            f"The reference finds nothing above {args.conf} in these images, so there is nothing "
            "to compare. Give other images, or a lower --conf."
        )
    checks = [
        _check(spec, candidate, precision, option, images, reference, args)
        for candidate, precision in wanted
        if candidate.name != name or args.batch > 1
    ]
    started = {check.backend for check in checks if check.verdict != "unavailable"}
    for check in checks:
        if check.verdict == "unavailable" and check.backend in started:
            check.verdict = "fails"  # The backend is there: it is this precision that breaks.
    if args.json:
        details = {"reference": name, "images": len(images), "checks": list(map(asdict, checks))}
        print_json({"version": JSON_VERSION, "model": args.model, **details})
    else:
        _print(name, len(images), checks)
    verdicts = {check.verdict for check in checks}
    if verdicts & {"disagrees", "fails"}:
        return ExitCode.BACKENDS_DISAGREE
    if "agrees" not in verdicts:
        raise NoBackendError(
            f"Nothing was compared with {name}", "Run deployrt doctor to see how to add a backend."
        )
    if args.strict and "unavailable" in verdicts:
        raise NoBackendError("Some backends could not be checked, and --strict asks for all")
    return ExitCode.BAD_INPUT if unread else ExitCode.OK


def _read(args: argparse.Namespace) -> tuple[dict[Path, np.ndarray], int]:
    """The images, and how many inputs could not be read."""
    sources, problems = find_sources([*args.sources, *args.images] or [sample_photo()])
    paths = [source.path for source in sources if not source.is_video]
    if len(paths) > args.max_images:
        logger.info(
            "Using the first %d of %d images; see --max-images", args.max_images, len(paths)
        )
        del paths[args.max_images :]
    with closing(read_images(paths)) as frames:
        read = dict(zip(paths, frames, strict=True))
    problems += [frame for frame in read.values() if isinstance(frame, InputError)]
    images = {path: frame for path, frame in read.items() if not isinstance(frame, InputError)}
    if not images:
        raise InputError("\n".join(map(str, problems)) or "verify needs images, not videos")
    for problem in problems:
        logger.error("%s", printable(problem))
    return images, len(problems)


def _wanted(args: argparse.Namespace, option: RuntimeOption) -> Iterator[tuple[Candidate, str]]:
    for candidate in asked_candidates(args, option):
        has_half = candidate.device == Device.GPU and candidate.backend != Backend.PDINFER
        if not args.fp16:
            yield candidate, "fp32"
        if has_half:
            yield candidate, "fp16"


def _reference(
    spec: ModelSpec,
    option: RuntimeOption,
    images: dict[Path, np.ndarray],
    args: argparse.Namespace,
    checked: set[str],
) -> tuple[str, list[Findings]]:
    reasons = []
    # A backend that alone was asked for must not be its own reference while another can be.
    for name in sorted(_REFERENCES, key=lambda name: checked == {name}):
        try:
            pinned = _pin(CANDIDATES[name], "fp32", option)
            return name, _find(spec, pinned, list(images.values()), args.conf, batch=1)[1]
        except BackendError as error:
            reasons.append(f"\n  - {name}: {reason_of(error)}")
    raise NoBackendError(f"No CPU backend can give a reference:{''.join(reasons)}")


def _check(
    spec: ModelSpec,
    candidate: Candidate,
    precision: str,
    option: RuntimeOption,
    images: dict[Path, np.ndarray],
    reference: Sequence[Findings],
    args: argparse.Namespace,
) -> Check:
    pinned = _pin(candidate, precision, option)
    if args.batch > 1:
        pinned.trt_option.max_batch_size = args.batch
    try:
        precision, found = _find(spec, pinned, list(images.values()), args.conf, args.batch)
    except BackendError as error:
        verdict = "unavailable" if isinstance(error, NoBackendError) else "fails"
        return Check(candidate.name, precision, verdict, reason_of(error))
    usual = TOLERANCES["fp32" if precision == "fp32" else "fp16"]
    agreement, differing = Agreement(), {}
    pairs = cycle(zip(images.items(), reference, strict=True))
    for findings, ((path, image), expected) in zip(found, pairs, strict=False):
        pixels = args.box_tolerance or usual.pixels * max(1, max(image.shape) / _USUAL_SIDE)
        tolerance = Tolerance(args.score_tolerance or usual.score, pixels)
        alone = Agreement()
        for tally in (agreement, alone):
            tally.add(expected, findings, tolerance)
        if not alone.holds:
            differing[str(path)] = True
    if agreement.holds:
        return Check(candidate.name, precision, "agrees", "", agreement)
    return Check(candidate.name, precision, "disagrees", "", agreement, list(differing))


def _pin(candidate: Candidate, precision: str, option: RuntimeOption) -> RuntimeOption:
    pinned = candidate.pin(option)
    pinned.trt_option.enable_fp16 = pinned.ort_option.enable_fp16 = precision == "fp16"
    return pinned


def _find(
    spec: ModelSpec, option: RuntimeOption, images: list[np.ndarray], conf: float, batch: int
) -> tuple[str, list[Findings]]:
    """The precision really used, and the findings for the images, repeated to fill each batch."""
    images = list(islice(cycle(images), -(-len(images) // batch) * batch))
    with start_detector(spec, option) as model:
        chosen = model.report.chosen

        def detect(threshold: float) -> Iterator[DetectionResult]:
            for start in range(0, len(images), batch):
                yield from model.batch_predict(images[start : start + batch], threshold)
                bar.update(batch)

        with progress_bar(2 * len(images), "image", chosen.backend) as bar:
            kept = list(detect(conf))
            method = "none" if spec.settings.method == "hard" else spec.settings.method
            model.nms = replace(spec.settings, method=method, keep_top_k=-1)
            candidates = list(detect(conf * 0.8))
    return chosen.precision, list(map(Findings, kept, candidates))


def _print(reference: str, images: int, checks: Sequence[Check]) -> None:
    def figures(found: Agreement | None) -> tuple[object, ...]:
        if found is None:
            return ("",) * 7
        return (
            *(found.detections, found.missing, found.extra, found.beyond_tolerance),
            *(found.close_calls, f"{found.score_difference:.5f}", f"{found.box_difference:.3f}"),
        )

    print(f"Reference: {reference} in FP32 on the CPU, {images} image{'s' * (images != 1)}\n")
    counts = ("boxes", "missing", "extra", "off", "close calls", "score diff", "box diff (px)")
    rows = [(c.backend, c.precision, c.verdict, *figures(c.agreement)) for c in checks]
    print_table([("backend", "precision", "verdict", *counts), *rows])
    notes = [f"{check.backend}: {check.reason}" for check in checks if check.reason]
    notes += [
        f"{check.backend} {check.precision} differs on {', '.join(check.differing_images)}"
        for check in checks
        if check.differing_images
    ]
    if notes:
        print("", *map(printable, dict.fromkeys(notes)), sep="\n")
