"""Cuts the final NMS off a program, and keeps its settings as data."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from deployrt.errors import ModelError
from deployrt.formats.paddle.program import Operator, Output, Program
from deployrt.formats.source import CutNms, OutputRole
from deployrt.ops.nms.settings import NmsSettings
from deployrt.tensors import TensorSpec

NMS_TYPES = ("multiclass_nms", "multiclass_nms2", "multiclass_nms3", "matrix_nms")
_ROLES: dict[str, OutputRole] = {
    "Out": "rows",
    "Index": "index",
    "NmsRoisNum": "counts",
    "RoisNum": "counts",
}
_SHAPES = {"rows": (-1, 6), "index": (-1, 1), "counts": (-1,)}
_FILLER_NOTE = "the filler row that export_onnx adds to the detections is left out"


@dataclass(frozen=True)
class Cut:
    network: Program
    nms: CutNms | None = None
    notes: tuple[str, ...] = ()


def cut_nms(program: Program, file: str) -> Cut:
    """The program is left whole unless its one NMS is the last thing that it does."""
    operators = program.live_operators()
    found = [operator for operator in operators if operator.type in NMS_TYPES]
    if len(found) != 1 or program.has_control_flow or not _takes_dense_batch(found[0], program):
        return Cut(program)
    nms = found[0]
    tail = _Tail(nms, operators, program)
    originals = []
    is_rotated = program.tensors[nms.inputs["BBoxes"][0]].shape[2] == 8
    shapes = _SHAPES | {"rows": (-1, 10)} if is_rotated else _SHAPES
    for output, spec in zip(program.outputs, program.output_specs(), strict=True):
        role = tail.role(output.variable)
        if role is None:
            return Cut(program)
        originals.append((replace(spec, shape=shapes.get(role, spec.shape)), role))

    taken = {*program.inputs, *(output.name for output in program.outputs)}
    boxes = Output(_free_name("boxes", taken), nms.inputs["BBoxes"][0])
    scores = Output(_free_name("scores", taken), nms.inputs["Scores"][0])
    others = [output for output in program.outputs if tail.role(output.variable) == "network"]
    return Cut(
        replace(program, outputs=(boxes, scores, *others)),
        CutNms(_settings(nms, file), boxes.name, scores.name, tuple(originals)),
        (_FILLER_NOTE,) if tail.has_filler else (),
    )


class _Tail:
    """What the operators after the NMS make of its outputs."""

    def __init__(self, nms: Operator, operators: list[Operator], program: Program) -> None:
        self.has_filler = False
        self._tensors = program.tensors
        self._writers = {name: operator for operator in operators for name in operator.writes()}
        # Every variable that depends on the NMS; None where it is no longer one of its outputs.
        self._roles = {names[0]: _ROLES.get(slot) for slot, names in nms.outputs.items()}
        for operator in operators:
            if operator.position > nms.position and any(n in self._roles for n in operator.reads()):
                self._roles |= dict.fromkeys(operator.writes(), self._role_after(operator))

    def role(self, variable: str) -> OutputRole | None:
        return self._roles.get(variable, "network")

    def _role_after(self, operator: Operator) -> OutputRole | None:
        sources = operator.inputs.get("X", [""])
        role = self._roles.get(sources[0])
        if operator.type == "assign":
            return role
        if operator.type == "scale" and self._factor(operator) == 1:
            bias = operator.attributes.get("bias", 0)
            counts_filler = self.has_filler and role == "counts" and bias == 1
            return role if bias == 0 or counts_filler else None
        if operator.type == "concat" and role == "rows" and self._is_filler(sources[1:]):
            self.has_filler = True
            return role
        return "rows" if self._drops_padding(operator) else None

    def _factor(self, scale: Operator) -> object:
        given = scale.inputs.get("scale") or scale.inputs.get("ScaleTensor")
        return self._filled_with(given[0]) if given else scale.attributes.get("scale", 1)

    def _filled_with(self, variable: str) -> object:
        writer = self._writers.get(variable)
        while writer and writer.type == "cast":
            source = self._writers.get(writer.inputs.get("X", [""])[0])
            writer = source if source and source.position < writer.position else None
        return writer.attributes.get("value") if writer and writer.type == "fill_constant" else None

    def _is_filler(self, names: list[str]) -> bool:
        if len(names) != 1 or names[0] in self._roles:
            return False
        return self._tensors.get(names[0], TensorSpec("", ())).shape == (1, 6)

    def _drops_padding(self, gather: Operator) -> bool:
        """Recognise ``trt=True``: rows = rows.reshape(1, -1, 6); rows[rows[..., 0] != -1]."""

        def source(operator: Operator | None, slot: str, kind: str) -> Operator | None:
            writer = operator and self._writers.get(operator.inputs.get(slot, [""])[0])
            return writer if writer and writer.type == kind else None

        reshape = source(gather, "X", "reshape2")
        compare = source(source(gather, "Index", "where_index"), "Condition", "not_equal")
        return (
            gather.type == "gather_nd"
            and reshape is not None
            and compare is not None
            and self._roles.get(reshape.inputs.get("X", [""])[0]) == "rows"
            and source(source(compare, "X", "slice"), "Input", "reshape2") is reshape
            and self._filled_with(compare.inputs.get("Y", [""])[0]) == -1
        )


def _takes_dense_batch(nms: Operator, program: Program) -> bool:
    """Two-stage detectors give their NMS a list of regions, with a box for each class."""
    if set(nms.inputs) != {"BBoxes", "Scores"}:
        return False
    specs = [program.tensors.get(name) for name in nms.reads()]
    return all(spec and len(spec.shape) == 3 and spec.dtype == "float32" for spec in specs) and (
        program.tensors[nms.inputs["BBoxes"][0]].shape[2] in (4, 8, -1)
    )


def _free_name(name: str, taken: set[str]) -> str:
    while name in taken:
        name += "_"
    return name


def _settings(nms: Operator, file: str) -> NmsSettings:
    given = nms.attributes

    def number(name: str, default: float | None = None) -> float:
        # The shortest decimal with the same float32 value: 0.7 and not 0.699999988.
        with np.errstate(over="ignore"):
            return float(str(np.float32(given.get(name, default))))

    try:
        common = NmsSettings(
            score_threshold=number("score_threshold"),
            nms_top_k=given["nms_top_k"],
            keep_top_k=given["keep_top_k"],
            normalized=bool(given.get("normalized", True)),
            background_label=given.get("background_label", 0),
        )
        if nms.type == "matrix_nms":
            return replace(
                common,
                method="matrix",
                post_threshold=number("post_threshold", 0),
                gaussian=bool(given.get("use_gaussian", False)),
                gaussian_sigma=number("gaussian_sigma", 2),
            )
        return replace(
            common,
            iou_threshold=number("nms_threshold", 0.3),
            eta=min(number("nms_eta", 1), 1.0),  # trt=True writes 1.1 as a marker.
            group_by_class=True,
        )
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        raise ModelError(f"{file} is damaged: its {nms.type} has a bad setting: {error}") from error
