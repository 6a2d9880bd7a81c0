"""Parse an ONNX file and check it, before anything allocates what it declares."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from pathlib import Path

import onnx
import onnx_ir as ir
from google.protobuf.message import DecodeError

from deployrt.errors import ModelError
from deployrt.formats.onnx.external import locate
from deployrt.formats.source import check_model_file

MAX_MODEL_BYTES = 2**31 - 1  # Graphs reach backends as one protobuf message, which holds no more.
MAX_TENSOR_ELEMENTS = 2**31 - 1

_VALUE_FIELDS = ("float_data", "int32_data", "int64_data", "uint64_data", "double_data")
_NAMES_OF_UNKNOWN = ("?", "None", "-1")


def read_model(file: Path | bytes, name: str) -> ir.Model:
    """The model with all its weights in memory, its nodes in order, and only true inputs."""
    proto = _parse(file, name)
    tensors = list(_tensors(proto))
    _check_declared_sizes(proto, tensors, name)
    for tensor in tensors:
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            _load_external(tensor, file, name)
        _check_data(tensor, name)
    _check_wiring(proto.graph, name)
    _unname_unknown_sizes(proto.graph)
    # Protobuf hands over text that is not UTF-8 as bytes.
    metadata = {_as_text(entry.key): _as_text(entry.value) for entry in proto.metadata_props}
    onnx.helper.set_model_props(proto, metadata)
    try:
        model = ir.from_proto(proto)
        model.graph.sort()
    except Exception as error:  # onnx-ir has no one class for a malformed graph.
        raise ModelError(f"{name} holds a malformed graph: {_root_cause(error)}") from error
    # Old exporters list the weights as inputs, which stops backends from folding them.
    for value in [value for value in model.graph.inputs if value.is_initializer()]:
        model.graph.inputs.remove(value)
    model.ir_version = max(model.ir_version, 4)
    return model


def _parse(file: Path | bytes, name: str) -> onnx.ModelProto:
    if (len(file) if isinstance(file, bytes) else file.stat().st_size) > MAX_MODEL_BYTES:
        raise ModelError(f"{name} is larger than an ONNX file can be ({MAX_MODEL_BYTES} bytes)")
    data = file if isinstance(file, bytes) else file.read_bytes()
    proto = onnx.ModelProto()
    try:
        proto.ParseFromString(data)
    except (DecodeError, UnicodeDecodeError):
        proto.Clear()
    if proto.graph.output and proto.opset_import:
        return proto
    if data.startswith(b"PK\x03\x04"):
        raise ModelError(
            f"{name} is a zip archive, such as a PyTorch checkpoint, and not an ONNX model. "
            "Export it to ONNX first."
        )
    raise ModelError(f"{name} is not an ONNX model, or is cut short. Export or copy it again.")


def _graphs(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.GraphProto]:
    for node in nodes:
        for attribute in node.attribute:
            for graph in [attribute.g] if attribute.HasField("g") else attribute.graphs:
                yield graph
                yield from _graphs(graph.node)


def _tensors(proto: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    outermost = [*proto.graph.node, *(node for each in proto.functions for node in each.node)]
    nested = list(_graphs(outermost))
    for graph in (proto.graph, *nested):
        yield from graph.initializer
    for node in (*outermost, *(node for graph in nested for node in graph.node)):
        for attribute in node.attribute:
            yield from [attribute.t] if attribute.HasField("t") else attribute.tensors


def _byte_size(tensor: onnx.TensorProto, name: str) -> int:
    if tensor.data_type == onnx.TensorProto.STRING:
        return 0
    try:
        return math.ceil(math.prod(tensor.dims) * ir.DataType(tensor.data_type).itemsize)
    except (TypeError, ValueError) as error:
        raise ModelError(
            f"{name}: the tensor {tensor.name!r} has the unknown type {tensor.data_type}"
        ) from error


def _check_declared_sizes(
    proto: onnx.ModelProto, tensors: list[onnx.TensorProto], name: str
) -> None:
    def check(label: str, dims: list[int]) -> None:
        if min(dims, default=0) < 0 or len(dims) > 32 or math.prod(dims) > MAX_TENSOR_ELEMENTS:
            raise ModelError(
                f"{name}: the tensor {label!r} declares the shape {dims[:32]}. The limit is "
                f"{MAX_TENSOR_ELEMENTS} elements, so the file is probably damaged."
            )

    graph = proto.graph
    for tensor in tensors:
        check(tensor.name, list(tensor.dims))
    for value in (*graph.input, *graph.output, *graph.value_info):
        check(value.name, [max(dim.dim_value, 1) for dim in value.type.tensor_type.shape.dim])
    if graph.sparse_initializer:
        raise ModelError(f"{name} holds sparse weights. Export it with dense ones.")
    total = sum(_byte_size(tensor, name) for tensor in tensors)
    if total > MAX_MODEL_BYTES:
        raise ModelError(
            f"{name} declares {total} bytes of weights; the limit is {MAX_MODEL_BYTES}"
        )


def _load_external(tensor: onnx.TensorProto, file: Path | bytes, name: str) -> None:
    entry = {pair.key: pair.value for pair in tensor.external_data}
    location = entry.get("location", "")
    if isinstance(file, bytes):
        raise ModelError(f"{name} keeps weights in {location!r}. Load it by its path instead.")
    path = locate(file, str(location))
    check_model_file(path)
    size, offset = _byte_size(tensor, name), str(entry.get("offset", "0"))
    if not (offset.isdecimal() and len(offset) < 20) or int(offset) + size > path.stat().st_size:
        raise ModelError(
            f"{path} is cut short or belongs to another model: {name} expects the {size} bytes "
            f"of {tensor.name!r} at offset {offset[:20]}"
        )
    with path.open("rb") as data:
        data.seek(int(offset))
        tensor.raw_data = data.read(size)
    tensor.ClearField("external_data")
    tensor.ClearField("data_location")


def _check_data(tensor: onnx.TensorProto, name: str) -> None:
    needed = _byte_size(tensor, name)
    if tensor.HasField("raw_data"):
        held, unit = len(tensor.raw_data), "bytes"
    else:
        held, unit = sum(len(getattr(tensor, field)) for field in _VALUE_FIELDS), "values"
        # Types under a byte are packed, and a complex number takes two values.
        if needed >= math.prod(tensor.dims):
            is_complex = ir.DataType(tensor.data_type).name.startswith("COMPLEX")
            needed = math.prod(tensor.dims) * (2 if is_complex else 1)
    if held != needed:
        raise ModelError(
            f"{name} is damaged: the tensor {tensor.name!r} of shape {list(tensor.dims)} needs "
            f"{needed} {unit} but holds {held}"
        )


def _check_wiring(graph: onnx.GraphProto, name: str) -> None:
    defined = {"", *(value.name for value in graph.input)}
    defined.update(tensor.name for tensor in graph.initializer)
    defined.update(output for node in graph.node for output in node.output)
    used = [*(each for node in graph.node for each in node.input), *(o.name for o in graph.output)]
    labels = (label for node in graph.node for label in (node.name, node.op_type, node.domain))
    if not all(isinstance(text, str) for text in (*defined, *labels)):
        raise ModelError(f"{name} is damaged: a name in its graph is not UTF-8 text")
    for value in used:
        if value not in defined:
            raise ModelError(
                f"{name} is damaged: it uses the tensor {value!r} but never defines it"
            )


def _unname_unknown_sizes(graph: onnx.GraphProto) -> None:
    """Old exporters name every open size "?", and TensorRT holds sizes of one name to be equal."""

    def unknown(values: Iterable[onnx.ValueInfoProto]) -> list[onnx.TensorShapeProto.Dimension]:
        sizes = (size for value in values for size in value.type.tensor_type.shape.dim)
        return [size for size in sizes if size.dim_param in _NAMES_OF_UNKNOWN]

    if len(unknown(graph.input)) > 1:  # Other graphs keep their bytes, and so their engines.
        for size in unknown([*graph.input, *graph.output, *graph.value_info]):
            size.ClearField("dim_param")


def _as_text(text: str | bytes) -> str:
    return text if isinstance(text, str) else text.decode(errors="replace")


def _root_cause(error: BaseException) -> BaseException:
    return error if error.__cause__ is None else _root_cause(error.__cause__)
