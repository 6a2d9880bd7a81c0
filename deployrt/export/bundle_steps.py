"""A detector's preprocessing and head as a bundle's runner takes them, or why it cannot."""

from __future__ import annotations

from deployrt.board.bundle_runner import settings as schema
from deployrt.board.bundle_runner.preprocess import RESIZES
from deployrt.errors import UnsupportedModelError
from deployrt.ops.image.steps import Pad
from deployrt.vision.pipeline.inputs import Inputs
from deployrt.vision.pipeline.spec import ModelSpec

_STEPS = (*RESIZES, "NormalizeImage", "Pad", "PadStride", "Permute")


def describe_head(spec: ModelSpec) -> schema.Head:
    head = spec.decoder
    if head.layout not in schema.LAYOUTS:
        why = ", which is that of a graph with its own NMS or top-k" * head.is_final
        raise _refusal(spec, f"the runner does not read the layout {head.layout}{why}")
    return schema.Head(head.layout, list(head.outputs), head.space, head.clip)


def describe_preprocessing(spec: ModelSpec) -> schema.Preprocessing:
    steps, plan = spec.preprocessing.to_json(), spec.preprocessing.plan
    for step in steps:
        if step["type"] not in _STEPS:
            raise _refusal(spec, f"the runner lacks its preprocessing step {step['type']}")
    resizes = [step for step in steps if step["type"] in RESIZES]
    if plan is None or not resizes:
        names = ", ".join(step["type"] for step in steps)
        raise _refusal(spec, f"its steps ({names}) are not one resize and then one border")
    canvases = spec.preprocessing.canvas_range()
    if canvases is None or canvases[0] != canvases[2] or resizes[0].get("mini_pad"):
        raise _refusal(spec, "the size of its input follows the image's")
    borders = [step.size for step in spec.preprocessing.steps if isinstance(step, Pad)]
    if resizes[0]["type"] != "Resize":
        borders.append(plan.geometry(1, 1).padded)
    return schema.Preprocessing(
        input=Inputs(spec).image.name,
        canvas=list(canvases[0]),
        channels_first=plan.channels_first,
        resize=resizes[0],
        normalize=[step for step in steps if step["type"] == "NormalizeImage"],
        padded=list(borders[0]) if borders else [0, 0],
        pad_fill=list(plan.pad_fill),
        stride_fill=list(plan.stride_fill),
    )


def _refusal(spec: ModelSpec, reason: str) -> UnsupportedModelError:
    return UnsupportedModelError(
        f"{spec.store.source.name}, a {spec.family} model, cannot be bundled: {reason}. Bundles "
        "run the usual exports of PP-YOLOE, PP-YOLO, PicoDet, YOLOv5 and YOLOv8, the last two "
        "without NMS."
    )
