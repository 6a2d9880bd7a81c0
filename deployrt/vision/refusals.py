"""Models that deployrt knows but cannot decode. A wrong guess at one would give wrong results."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple, NoReturn

from deployrt.configs.textfiles import read_yaml
from deployrt.errors import ModelError
from deployrt.formats.detr.config import CONFIG, PROCESSOR, WEIGHTS
from deployrt.option import RuntimeOption
from deployrt.vision.clues import Clues, Evidence, Rank
from deployrt.vision.detection.paddledet_heads import has_paddle_inputs
from deployrt.vision.detection.yolo_metadata import read_metadata
from deployrt.vision.transformers import read_export

BARE_NETWORK = "deployrt.Runtime runs it as a bare network, and gives its raw outputs."

_KNOWN_TASKS = ("", "detect", "classify", "segment", "pose", "obb", "semantic")
_DETR_ADVICE = (
    "deployrt.load runs RT-DETR, D-FINE and RF-DETR as Ultralytics, transformers and their authors "
    "export them, under the tensor names that they give. An export from transformers needs "
    f"{CONFIG} and {PROCESSOR} beside it. For another form, {BARE_NETWORK}"
)


class Refusal(NamedTuple):
    what: str
    evidence: Evidence
    advice: str = f"deployrt has no decoder for it. {BARE_NETWORK}"


def recognise(clues: Clues) -> Evidence | None:
    refusal = clues.ask(_find)
    return refusal.evidence if refusal else None


def describe(clues: Clues, option: RuntimeOption | None) -> NoReturn:
    refuse_known(clues)
    raise AssertionError("only a file that was recognised is described")


def refuse_known(clues: Clues) -> None:
    """For model classes, which are given a file without the table being asked."""
    if refusal := clues.ask(_find):
        raise ModelError(
            f"{clues.name} is {refusal.what}, as {refusal.evidence.reason}. {refusal.advice}"
        )


def _find(clues: Clues) -> Refusal | None:
    if not clues.inputs:
        return None
    return next(filter(None, (look(clues) for look in _BY_FALLING_RANK)), None)


def _by_metadata(clues: Clues) -> Refusal | None:
    metadata = clues.ask(read_metadata)
    if metadata.is_transformer:
        evidence = Evidence(Rank.METADATA, "its metadata says")
        return Refusal("Ultralytics' RT-DETR", evidence, _DETR_ADVICE)
    if metadata.task in _KNOWN_TASKS:
        return None
    what = "a depth model" if metadata.task == "depth" else "a model for an unknown task"
    reason = f"its metadata gives the task {metadata.task!r:.40}"
    return Refusal(what, Evidence(Rank.METADATA, reason))


def _by_transformers_config(clues: Clues) -> Refusal | None:
    export = clues.ask(read_export)
    if export is None:
        return None
    evidence = Evidence(Rank.METADATA, f"its {CONFIG} says")
    if export.model_type != "detr":
        what = f"a transformers model of the type {export.model_type!r:.40}"
        return Refusal(what, evidence)
    advice = f"Load the checkpoint that it was made from: the folder with {WEIGHTS}."
    return Refusal("an ONNX export of transformers' DETR", evidence, advice)


def _by_paddle_config(clues: Clues) -> Refusal | None:
    if "x" in clues.names and (path := clues.beside("deploy.yaml")):
        with suppress(ModelError):
            if isinstance(config := read_yaml(path), dict) and "Deploy" in config:
                evidence = Evidence(Rank.METADATA, "its deploy.yaml says")
                return Refusal("a segmentation model from PaddleSeg", evidence)
    return None


def _by_names(clues: Clues) -> Refusal | None:
    for name, what in (
        ("orig_target_sizes", "RT-DETR or D-FINE, as their authors export them"),
        ("pred_boxes", "an ONNX export of a detector of the DETR kind"),
    ):
        if name in clues.names:
            return Refusal(
                what, Evidence(Rank.NAMES, f"it has a tensor named {name}"), _DETR_ADVICE
            )
    if {"pixel_values", "logits"} <= clues.names:
        reason = "it takes pixel_values and returns logits"
        advice = f"Put the checkpoint's {CONFIG} and {PROCESSOR} beside it."
        return Refusal("an export from transformers", Evidence(Rank.NAMES, reason), advice)
    return None


def _by_graph(clues: Clues) -> Refusal | None:
    tables = [output for output in clues.outputs if len(output.shape) == 3]
    if len(clues.inputs) != 1 or not tables or has_paddle_inputs(clues):
        return None
    # A YOLO may upsample with GridSample too, but its head is made of convolutions.
    steps = clues.tails.of(tables[0].name).steps
    if "GridSample" in clues.tails.operators and not any("Conv" in step for step in steps):
        reason = "its graph samples features with GridSample, and ends in linear layers"
        return Refusal("RT-DETR, D-FINE or RF-DETR", Evidence(Rank.GRAPH, reason), _DETR_ADVICE)
    return None


_BY_FALLING_RANK: tuple[Callable[[Clues], Refusal | None], ...] = (
    _by_metadata,
    _by_transformers_config,
    _by_paddle_config,
    _by_names,
    _by_graph,
)
