"""The exported graph: the network at its sizes, then the NMS that was asked for."""

from __future__ import annotations

from dataclasses import replace

import onnx
import onnx_ir as ir

from deployrt.errors import OptionError, UnsupportedModelError
from deployrt.export.nms_inputs import boxes_and_scores, count_candidates, eligible
from deployrt.export.nms_plan import NmsPlan, plan_nms
from deployrt.export.onnx_nms import add_onnx_nms
from deployrt.export.plugin_nms import add_plugin_nms
from deployrt.export.targets import Limits
from deployrt.formats.traced_batch import traced_batch
from deployrt.graph.adapt import adapt
from deployrt.graph.editing import Builder, fresh_name, opset_of
from deployrt.graph.target import Target
from deployrt.vision.pipeline.inputs import Inputs
from deployrt.vision.pipeline.spec import ModelSpec

OUTPUT_NAMES = ("num_detections", "detection_boxes", "detection_scores", "detection_classes")


def network_target(spec: ModelSpec, limits: Limits, batch: int | None, half: bool) -> Target:
    """``batch`` is -1 to leave it open, and ``None`` for the model's own, or else 1."""
    inputs, name = Inputs(spec), spec.store.source.name
    tensors, ranges = (inputs.image, *inputs.sizes), inputs.ranges()
    fixed = [tensor for tensor in tensors if tensor.shape[0] >= 0]
    if batch is None:
        batch = fixed[0].shape[0] if fixed else 1
    if type(batch) is not int or not (batch == -1 or 0 < batch < 2**31):
        raise OptionError(f"The batch size must be above 0, or -1 for any, not {batch!r}")
    for tensor in fixed:
        if tensor.shape[0] != batch:
            raise OptionError(
                f"{name} fixes the batch size of {tensor.name!r} at {tensor.shape[0]}. "
                "Keep that size, or export it from its framework with an open batch size first."
            )
    traced = traced_batch(spec.store.info.metadata)
    if traced and not fixed and not 0 < batch <= traced:
        raise OptionError(
            f"{name} was exported with nms=True for a batch of {traced}, and finds nothing in "
            f"further images. Use a batch size of {traced}, or export it again without nms=True."
        )
    shapes = tuple(
        (t.name, (batch, *(ranges[t.name].pattern if ranges else t.shape)[1:])) for t in tensors
    )
    return Target(
        limits.lower_ops,
        limits.max_opset,
        half and not spec.store.is_quantised,  # Casts would part its layers from their quantisers.
        shapes,
        old_sampler_modes=limits.is_tensorrt,
        symmetric_int8=limits.is_tensorrt and spec.store.is_quantised,
        gains_apart=not limits.typed and spec.store.is_quantised,
    )


def with_nms(
    spec: ModelSpec, limits: Limits, target: Target, plugin: str | None
) -> tuple[ir.Model, NmsPlan]:
    """The head's own outputs stay in the graph under their names, for loading it back."""
    model = adapt(_from_opset_11(spec), replace(target, half=False))
    outputs = _head_outputs(model, spec)
    plan = plan_nms(spec.settings, limits, plugin, *_counts(spec, outputs, target))

    build = Builder(model, prefix="nms")
    boxes, scores = boxes_and_scores(build, spec.decoder.layout, outputs)
    scores = eligible(build, scores, plan.settings, plan.classes)
    results = (add_plugin_nms if plan.plugin else add_onnx_nms)(build, boxes, scores, plan)
    assert outputs[0].shape is not None
    batch, rows = outputs[0].shape[0], int(plan.settings.keep_top_k)
    for value, name, shape in zip(
        results, OUTPUT_NAMES, ([1], [rows, 4], [rows], [rows]), strict=True
    ):
        value.name, value.shape = fresh_name(model.graph, name), ir.Shape([batch, *shape])
    model.graph.outputs.extend(results)

    adapt(model, target)
    count = len(model.graph.outputs) - len(results)
    others = [v for v in model.graph.outputs[:count] if v.name not in spec.decoder.outputs]
    final = [*model.graph.outputs[count:], *others]
    model.graph.outputs.clear()
    model.graph.outputs.extend(final)
    return model, plan


def _from_opset_11(spec: ModelSpec) -> ir.Model:
    model = spec.store.source.to_onnx()
    if opset_of(model) >= 11:
        return model
    try:
        return ir.from_proto(onnx.version_converter.convert_version(ir.to_proto(model), 11))
    except (RuntimeError, onnx.version_converter.ConvertError) as error:
        raise UnsupportedModelError(
            f"{spec.store.source.name} has opset {opset_of(model)}, and NMS needs 11: {error}. "
            "Export it at a later opset, or use the NMS mode none."
        ) from error


def _head_outputs(model: ir.Model, spec: ModelSpec) -> list[ir.Value]:
    by_name = {value.name: value for value in model.graph.outputs}
    return [by_name[name] for name in spec.decoder.outputs]


def _counts(spec: ModelSpec, outputs: list[ir.Value], target: Target) -> tuple[int, int]:
    counts = count_candidates(spec.decoder.layout, outputs)
    if min(counts) < 1:
        # The anchors follow the image's size. A top-k must fit the fewest.
        smallest = tuple((name, known.min) for name, known in Inputs(spec).ranges().items())
        model = adapt(spec.store.source.to_onnx(), replace(target, input_shapes=smallest))
        counts = count_candidates(spec.decoder.layout, _head_outputs(model, spec))
    if min(counts) < 1:
        raise UnsupportedModelError(
            f"{spec.store.source.name} does not fix its numbers of classes and anchors, which "
            "NMS in the graph needs. Use the NMS mode none."
        )
    return counts
