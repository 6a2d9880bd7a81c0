"""RT-DETR and D-FINE, as Ultralytics, transformers and their authors export them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

from deployrt.configs.labels import Labels
from deployrt.errors import OptionError
from deployrt.formats.open import File
from deployrt.formats.rewired import Head, Rewiring
from deployrt.ops.image import values
from deployrt.ops.image.preprocessing import Preprocessing
from deployrt.ops.image.steps import NormalizeImage, Permute, ResizeImage
from deployrt.ops.nms.settings import NmsSettings
from deployrt.option import RuntimeOption
from deployrt.vision.clues import Clues, Evidence, Rank
from deployrt.vision.detection.decoder import BoxDecoder
from deployrt.vision.detection.exports import first_outputs, not_of_family, rewired, spec_of_file
from deployrt.vision.detection.model import Detector
from deployrt.vision.detection.yolo_metadata import read_metadata
from deployrt.vision.keywords import class_names, input_size
from deployrt.vision.pipeline.spec import ModelSpec
from deployrt.vision.transformers import TransformersExport, read_export

# Ultralytics gives a row for each of the best pairs of query and class. Up to 8.3 it gave scores.
_Form = Literal["transformers", "authors", "rows", "scores"]

_MODEL_TYPES = ("rt_detr", "rt_detr_v2", "d_fine")
_AUTHORS_OUTPUTS = ("boxes", "scores", "labels")
_USUAL_SIZE, _USUAL_QUERIES = (640, 640), 300


def recognise(clues: Clues) -> Evidence | None:
    found = clues.ask(_find_form)
    return found[1] if found else None


def _find_form(clues: Clues) -> tuple[_Form, Evidence] | None:
    ranks = sorted(len(one.shape) for one in clues.inputs)
    if ranks == [2, 4] and {"orig_target_sizes", *_AUTHORS_OUTPUTS} <= clues.names:
        return "authors", Evidence(Rank.NAMES, "it takes orig_target_sizes, and gives final boxes")
    if ranks != [4]:
        return None
    export = clues.ask(read_export)
    if export and export.model_type in _MODEL_TYPES and "pred_boxes" in clues.names:
        return "transformers", export.evidence
    return _ultralytics_form(clues)


def _ultralytics_form(clues: Clues) -> tuple[_Form, Evidence] | None:
    if [len(one.shape) for one in clues.outputs] != [3]:
        return None
    (output,), metadata = clues.outputs, clues.ask(read_metadata)
    if metadata.task and not metadata.is_transformer:
        return None
    tail, width = clues.tails.of(output.name), output.shape[2]
    has_rows = len(tail.parts) == 3 and tail.parts[1] == "TopK" and width in (6, -1)
    if metadata.is_transformer:
        if not tail.parts:  # Two classes' scores are as wide as a row.
            has_rows = width == 6 and len(metadata.names) != 2
        evidence = Evidence(Rank.METADATA, "its metadata says")
    else:
        is_detr = "GridSample" in clues.tails.operators and not tail.has("Conv")
        if not (is_detr and tail.axis == 2 and (has_rows or tail.parts == ("Sigmoid", "Sigmoid"))):
            return None
        reason = "its graph samples features with GridSample, and ends as Ultralytics' RT-DETR does"
        evidence = Evidence(Rank.GRAPH, reason)
    return "rows" if has_rows else "scores", evidence


def describe(
    clues: Clues,
    option: RuntimeOption | None,
    *,
    size: int | Sequence[int] | None = None,
    labels: Labels | None = None,
) -> ModelSpec:
    found = clues.ask(_find_form)
    if found is None:
        raise not_of_family(clues, "RT-DETR or D-FINE")
    form, metadata = found[0], clues.ask(read_metadata)
    if form == "transformers" and (export := clues.ask(read_export)):
        if size is not None:
            raise OptionError(f"{clues.name} takes its size from its preprocessor_config.json")
        return _from_transformers(clues, option, export, labels)
    output, classes = clues.outputs[0], -1
    settings = NmsSettings("none", keep_top_k=-1, multi_label=False)
    if form == "scores":
        rewiring, classes = Rewiring(transpose=output.name), max(output.shape[2] - 4, -1)
    elif form == "rows":
        rewiring = Rewiring(head=Head("centred_rows", (output.name,)))
    else:
        rewiring = Rewiring(head=Head("sized_rows", _AUTHORS_OUTPUTS))
    store = rewired(clues, rewiring, option)
    layout: Literal["yolov8", "padded_rows"] = "yolov8" if form == "scores" else "padded_rows"
    sides = input_size(clues, size, metadata.size or _USUAL_SIZE)
    steps = (ResizeImage(sides, pillow=form == "authors"), NormalizeImage(), Permute())
    return ModelSpec(
        "RTDETR",
        store,
        Preprocessing(steps),
        BoxDecoder(layout, first_outputs(store, 1), space="unit"),
        settings,
        class_names(clues, labels, classes, metadata.names),
    )


def _from_transformers(
    clues: Clues, option: RuntimeOption | None, export: TransformersExport, labels: Labels | None
) -> ModelSpec:
    store = rewired(clues, Rewiring(head=Head("queries", ("logits", "pred_boxes"))), option)
    _, classes, queries = store.info.outputs[1].shape
    if queries < 0:
        queries = values.whole("num_queries", export.config.get("num_queries", _USUAL_QUERIES))
    return ModelSpec(
        "RTDETR",
        store,
        export.preprocessing(),
        BoxDecoder("boxes_scores", first_outputs(store, 2), space="unit"),
        NmsSettings("none", score_threshold=0.5, keep_top_k=queries),
        class_names(clues, labels, classes, export.labels),
    )


class RTDETR(Detector):
    """RT-DETR, RT-DETRv2 and D-FINE from PyTorch: an ONNX file, or a folder from transformers.

    ``size`` is a side or (height, width), for dynamic exports. ``labels`` is a list of names or a
    file of them.
    """

    def __init__(
        self,
        model_file: File,
        runtime_option: RuntimeOption | None = None,
        *,
        size: int | Sequence[int] | None = None,
        labels: Labels | None = None,
    ) -> None:
        option = runtime_option
        spec = spec_of_file("RTDETR", describe, model_file, option, size=size, labels=labels)
        super().__init__(spec, option)
