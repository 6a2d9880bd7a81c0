"""Move a graph to another opset.

ONNX's own converter copies the weights and has no way down for most operators.
"""

from __future__ import annotations

import onnx
import onnx_ir as ir

from deployrt.errors import UnsupportedModelError
from deployrt.graph.editing import (
    Builder,
    attribute,
    constant,
    find_schema,
    first_opset,
    formal,
    input_at,
    is_op,
    opset_of,
    replace_node,
    set_attribute,
    set_input,
    sizes,
    unsupported,
)

OLDEST_OPSET = 13  # Before it, too many operators meant something else.

# Attribute values, and the opset that brought each.
_NEW_VALUES = {
    ("Pad", "mode", "wrap"): 19,
    ("Resize", "coordinate_transformation_mode", "half_pixel_symmetric"): 19,
    **{(op, "reduction", r): 18 for op in ("ScatterND", "ScatterElements") for r in ("max", "min")},
}
_GRID_MODES = {"linear": "bilinear", "cubic": "bicubic"}  # As spelled from opset 20, and before.


def needed_opset(model: ir.Model) -> int:
    """The model's opset, or a later one for the samplers that we write into older graphs.

    Any other operator from a later opset is some runtime's own, under the same name.
    """
    nodes = model.graph.all_nodes() if opset_of(model) >= OLDEST_OPSET else ()
    samplers = {node.op_type for node in nodes if is_op(node, "DeformConv", "GridSample")}
    return max([opset_of(model), *(first_opset(op_type) or 0 for op_type in samplers)])


def convert_opset(model: ir.Model, version: int) -> bool:
    """Rewrite nodes to mean the same at ``version``. Operators it lacks must be lowered first."""
    current = opset_of(model)
    if version == current:
        return False
    if min(version, current) < OLDEST_OPSET or current > onnx.defs.onnx_opset_version():
        upgrade = ", or upgrade onnx" if min(version, current) >= OLDEST_OPSET else ""
        raise UnsupportedModelError(
            f"The model cannot be moved from opset {current} to {version}: only opsets "
            f"{OLDEST_OPSET} to {onnx.defs.onnx_opset_version()} are known. "
            f"Export it again at opset {version}{upgrade}."
        )
    nodes = [node for node in model.graph.all_nodes() if node.domain == ""]
    model.opset_imports[""] = version
    for node in nodes:
        node.version = None
        if version > current:
            _upgrade(Builder(model, node), node, current, version)
        elif find_schema(node.op_type, current):
            _downgrade(Builder(model, node), node, current, version)
    # A runtime of that opset's age refuses a newer file format.
    fitting = onnx.helper.find_min_ir_version_for([onnx.helper.make_opsetid("", version)])
    model.ir_version = fitting if version < current else max(fitting, model.ir_version)
    return True


def _upgrade(build: Builder, node: ir.Node, old: int, new: int) -> None:
    if old < 16 <= new and is_op(node, "RoiAlign"):
        set_attribute(node, "coordinate_transformation_mode", "output_half_pixel")
    if old < 18 <= new and node.op_type.startswith("Reduce") and "axes" in node.attributes:
        set_input(node, 1, build.constant(node.attributes.pop("axes").value))
    if old < 18 <= new and is_op(node, "Split") and input_at(node, 1) is None:
        set_attribute(node, "num_outputs", len(node.outputs))
    if old < 20 <= new and is_op(node, "GridSample") and "mode" in node.attributes:
        set_attribute(node, "mode", attribute(node, "mode").removeprefix("bi"))
    if (old < 20 <= new and is_op(node, "DFT")) or (
        old < 21 <= new and is_op(node, "GroupNormalization")
    ):
        raise unsupported(node, f"cannot be raised to opset {new}. Export the model at that opset.")


def _downgrade(build: Builder, node: ir.Node, old: int, new: int) -> None:
    if new < 14 and is_op(node, "Reshape"):
        _drop_allowzero(node)
    if new < 15 and is_op(node, "Shape") and node.attributes:
        start, end = attribute(node, "start", 0), attribute(node, "end", 2**31 - 1)
        replace_node(build.model, node, build.slice(build("Shape", node.inputs[0]), 0, start, end))
        return
    if new < 16 <= old and is_op(node, "RoiAlign"):
        if attribute(node, "coordinate_transformation_mode") != "output_half_pixel":
            raise _too_new(node, "half_pixel coordinates", new)
        del node.attributes["coordinate_transformation_mode"]
    if new < 18 <= old:
        if node.op_type.startswith("Reduce") and node.op_type != "ReduceSum":
            _axes_to_attribute(node, new)
        elif is_op(node, "Split") and "num_outputs" in node.attributes:
            _spell_out_split(build, node)
        elif is_op(node, "Pad") and input_at(node, 3) is not None:
            _cover_all_axes(build, node, 1, constant(node.inputs[3]), 0, new)
            node.resize_inputs(3)
        elif is_op(node, "Resize") and "axes" in node.attributes:
            _resize_all_axes(build, node, new)
    if new < 20 <= old and is_op(node, "GridSample"):
        mode = attribute(node, "mode", "linear")
        set_attribute(node, "mode", _GRID_MODES.get(mode, mode))
        if len(sizes(node.inputs[0]) or range(4)) != 4:
            raise _too_new(node, "an image that is not 2-D", new)
    if new < 20 <= old and is_op(node, "DFT"):
        raise _too_new(node, "its axis as an input", new)
    _fit_schema(node, old, new)


def _too_new(node: ir.Node, feature: str, opset: int) -> UnsupportedModelError:
    return unsupported(
        node,
        f"uses {feature}, which opset {opset} cannot express. "
        f"Export the model at opset {opset}, or choose a newer target.",
    )


def _drop_allowzero(node: ir.Node) -> None:
    # PyTorch sets it on every view. It only matters to a result that is asked to be empty.
    shape = constant(input_at(node, 1))
    if shape is None or shape.all():
        node.attributes.pop("allowzero", None)


def _axes_to_attribute(node: ir.Node, opset: int) -> None:
    if input_at(node, 1) is not None:
        axes = constant(node.inputs[1])
        if axes is None:
            raise _too_new(node, "computed axes", opset)
        if axes.size:
            set_attribute(node, "axes", axes.ravel().tolist())
            node.attributes.pop("noop_with_empty_axes", None)
    node.resize_inputs(1)


def _spell_out_split(build: Builder, node: ir.Node) -> None:
    """From opset 18 the last part may be shorter."""
    parts, axis = node.attributes.pop("num_outputs").as_int(), attribute(node, "axis", 0)
    assert node.inputs[0] is not None
    total = build.dims(node.inputs[0], axis)
    each = build("Div", build("Add", total, parts - 1), parts)
    last = build("Sub", total, build("Mul", each, parts - 1))
    set_input(node, 1, build.vector(*[each] * (parts - 1), last))


def _resize_all_axes(build: Builder, node: ir.Node, opset: int) -> None:
    axes = node.attributes.pop("axes").value
    if attribute(node, "coordinate_transformation_mode") == "tf_crop_and_resize":
        raise _too_new(node, "a crop of some axes", opset)
    if input_at(node, 3) is None:
        _cover_all_axes(build, node, 2, axes, 1.0, opset)
    else:
        _cover_all_axes(build, node, 3, axes, None, opset)


def _cover_all_axes(
    build: Builder, node: ir.Node, index: int, axes: object, fill: float | None, opset: int
) -> None:
    """Widen an input that lists only ``axes``. The rest get ``fill``, or else their own size."""
    shape = sizes(node.inputs[0])
    if shape is None or axes is None:
        raise _too_new(node, "axes that are not known", opset)
    rank = len(shape)
    listed = [int(axis) % rank for axis in axes]  # type: ignore[attr-defined]
    rest = build("Shape", node.inputs[0]) if fill is None else [fill] * rank
    places = [
        rank + side * len(listed) + listed.index(axis) if axis in listed else axis
        for side in range(2 if is_op(node, "Pad") else 1)
        for axis in range(rank)
    ]
    set_input(
        node, index, build("Gather", build("Concat", rest, node.inputs[index], axis=0), places)
    )


def _fit_schema(node: ir.Node, old: int, new: int) -> None:
    """Drop newer attributes that hold their default, and refuse whatever else is newer."""
    source, target = find_schema(node.op_type, old), find_schema(node.op_type, new)
    if source is None or target is None:
        raise _too_new(node, "an operator", new)
    if source.since_version == target.since_version:
        return
    for name, attr in list(node.attributes.items()):
        if name not in target.attributes and name in source.attributes:
            if not _is_default(attr, source.attributes[name].default_value):
                raise _too_new(node, f"{name}={attr.value!r}", new)
            del node.attributes[name]
        elif (
            isinstance(attr.value, str)
            and _NEW_VALUES.get((node.op_type, name, attr.value), 0) > new
        ):
            raise _too_new(node, f"{name}={attr.value!r}", new)
    if any(value is not None for value in node.inputs[target.max_input :]):
        raise _too_new(node, f"{len(node.inputs)} inputs", new)
    node.resize_inputs(min(len(node.inputs), target.max_input))
    for index, value in enumerate(node.inputs):
        if value is not None and isinstance(value.type, ir.TensorType):
            type_name = value.type.dtype.name.lower()
            if f"tensor({type_name})" not in formal(target.inputs, index).types:
                raise _too_new(node, f"{type_name} data", new)


def _is_default(attr: ir.Attr, default: onnx.AttributeProto) -> bool:
    if attr.name == "dilations":
        return set(attr.value) == {1}
    return bool(default.name) and attr.value == ir.serde.deserialize_attribute(default).value
