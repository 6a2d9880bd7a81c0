"""The passes, in order."""

from __future__ import annotations

import json
from dataclasses import replace

import onnx_ir as ir
from onnx_ir.passes import common

from deployrt.errors import ModelError
from deployrt.graph.anchor_heads import shorten_anchor_heads
from deployrt.graph.clips import spell_out_clips
from deployrt.graph.constant_channels import separate_constant_channels
from deployrt.graph.editing import find_schema, fresh_name, input_at, is_op, opset_of, schema_of
from deployrt.graph.exact_division import make_division_exact
from deployrt.graph.exact_nearest import make_nearest_exact
from deployrt.graph.explicit_pooling import make_pooling_explicit
from deployrt.graph.explicit_roi_align import make_roi_align_explicit
from deployrt.graph.fold_constants import fold_constants
from deployrt.graph.fold_into_conv import fold_into_conv
from deployrt.graph.fold_shuffles import fold_shuffles
from deployrt.graph.gains import part_gains_from_quantisers
from deployrt.graph.gathered_channels import hide_reordering_gathers
from deployrt.graph.half import convert_to_half
from deployrt.graph.input_shapes import fix_input_shapes, open_output_shapes
from deployrt.graph.int8_hazards import note_int8_hazards
from deployrt.graph.integer_convs import make_convs_integer
from deployrt.graph.keep_nan import keep_nan
from deployrt.graph.lower_ops import LOWERABLE, lower_ops
from deployrt.graph.openvino_refusals import refuse_for_openvino
from deployrt.graph.opset import convert_opset, needed_opset
from deployrt.graph.precision import FLOAT32_NODES_KEY, float32_nodes, tail_nodes
from deployrt.graph.quantised import QUANTISERS
from deployrt.graph.remove_no_ops import remove_no_ops
from deployrt.graph.split_convs import split_quantised_convs
from deployrt.graph.split_tail import keep_part
from deployrt.graph.symmetric_int8 import make_symmetric
from deployrt.graph.target import Target
from deployrt.graph.trim_gathered import trim_gathered_data
from deployrt.graph.unsigned_activations import make_activations_unsigned
from deployrt.graph.zero_points import fold_zero_points

_LAST_OPSET_OF_OLD_MODES = 19
_remove_dead_nodes = common.RemoveUnusedNodesPass()


def adapt(model: ir.Model, target: Target) -> ir.Model:
    """Simplify a model in place and fit it to a target. The whole keeps its inputs and outputs."""
    _normalise(model)
    fix_input_shapes(model, target.input_shapes)
    _simplify(model)

    changed = lower_ops(model, _missing_ops(model, target), target.channels_last)
    if target.old_sampler_modes and _has_new_sampler_modes(model, target):
        target = replace(target, max_opset=_LAST_OPSET_OF_OLD_MODES)
        changed |= lower_ops(model, _missing_ops(model, target), target.channels_last)
    needed = needed_opset(model)
    changed |= convert_opset(model, min(needed, target.max_opset or needed))
    changed |= make_nearest_exact(model, free_sizes_too=target.for_openvino)
    if target.for_openvino:
        changed |= _avoid_openvino_faults(model)
    if target.symmetric_int8:
        make_symmetric(model)
        spell_out_clips(model)
    if target.unsigned_int8:
        make_activations_unsigned(model)
        make_convs_integer(model)
    if changed or target.symmetric_int8 or target.unsigned_int8:
        _simplify(model)
    fold_into_conv(model)
    if target.gains_apart:
        part_gains_from_quantisers(model)
    if target.channels_last:
        _remove_dead_nodes(model)  # A dead reader would keep a shuffle.
        fold_shuffles(model)
        separate_constant_channels(model)
        shorten_anchor_heads(model)
        split_quantised_convs(model)
        _remove_dead_nodes(model)
        fold_zero_points(model)

    if target.part:
        keep_part(model, target.part)
    kept = float32_nodes(model)
    if target.symmetric_int8:  # A precision set beside a quantiser would part it from its layer.
        kept &= {node.name for node in tail_nodes(model) if not is_op(node, *QUANTISERS)}
    model.metadata_props[FLOAT32_NODES_KEY] = json.dumps(sorted(kept))
    if target.half:
        convert_to_half(model, kept)
    _remove_dead_nodes(model)
    if target.open_outputs:
        open_output_shapes(model)
    return model


def _normalise(model: ir.Model) -> None:
    """One spelling for constants, nodes in order, and a name of its own for each."""
    if "ai.onnx" in model.opset_imports:
        model.opset_imports.setdefault("", model.opset_imports.pop("ai.onnx"))
    try:
        model.graph.sort()
        if model.functions:
            common.InlinePass()(model)
    except (ValueError, ir.passes.PassError, ir.passes.InvariantError) as error:
        raise ModelError(f"The model's graph is not valid: {error}") from error
    common.RemoveInitializersFromInputsPass()(model)
    common.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0)(model)
    model.ir_version = max(model.ir_version, 4)  # Before it, initializers had to be inputs.
    model.graph.name = model.graph.name or "main"
    model.graph.meta.clear()
    seen = set()
    for node in model.graph.all_nodes():
        if not node.name or node.name in seen:
            node.name = fresh_name(model.graph, node.name or node.op_type)
        seen.add(node.name)
        _check_operands(node, opset_of(model))


def _check_operands(node: ir.Node, opset: int) -> None:
    """The passes, and ONNX's shape inference, take these for granted."""
    schema = schema_of(node, opset)
    if schema is None:
        return
    absent = [
        parameter.name
        for index, parameter in enumerate(schema.inputs)
        if parameter.option == schema.FormalParameterOption.Single and input_at(node, index) is None
    ]
    if absent or len(node.inputs) < schema.min_input or len(node.outputs) < schema.min_output:
        what = f"its input {absent[0]}" if absent else "an input or output"
        raise ModelError(
            f"The model's graph is not valid: the {node.op_type} node {node.name!r} lacks {what}"
        )


def _simplify(model: ir.Model) -> None:
    fold_constants(model)
    remove_no_ops(model)
    _remove_dead_nodes(model)


def _avoid_openvino_faults(model: ir.Model) -> bool:
    refuse_for_openvino(model)
    passes = (
        make_activations_unsigned,
        make_pooling_explicit,
        make_roi_align_explicit,
        make_division_exact,
        trim_gathered_data,
        hide_reordering_gathers,
        keep_nan,
    )
    changes = [rewrite(model) for rewrite in passes]
    note_int8_hazards(model)
    return any(changes)


def _has_new_sampler_modes(model: ir.Model, target: Target) -> bool:
    opset = min(opset_of(model), target.max_opset or opset_of(model))
    nodes = model.graph.all_nodes() if opset > _LAST_OPSET_OF_OLD_MODES else ()
    return any(is_op(node, "GridSample") for node in nodes)


def _missing_ops(model: ir.Model, target: Target) -> set[str]:
    missing = set(target.lower_ops)
    if target.max_opset is not None:
        missing.update(op for op in LOWERABLE if not find_schema(op, target.max_opset))
        if target.max_opset < 21 <= opset_of(model):
            missing.add("GroupNormalization")  # Its parameters changed meaning.
    return missing
