"""Serialize a model without ever holding its weights twice."""

from __future__ import annotations

import copy
import io
from typing import Any

import onnx
import onnx_ir as ir

from deployrt.errors import ModelError, UnsupportedModelError

MAX_MODEL_BYTES = 2**31 - 1  # No protobuf parser reads a longer message.


def to_bytes(model: ir.Model) -> bytes:
    """One self-contained ONNX file.

    A message's fields may come in any order, so each initializer is appended to the rest of the
    graph, and only one of them is in memory at a time beside the result.
    """
    outline = _without_initializers(model)
    graph = outline.graph.SerializeToString(deterministic=True)
    outline.ClearField("graph")
    weights = [_split(value) for value in model.graph.initializers.values()]
    length = len(graph) + sum(len(head) for head, _ in weights)
    length += sum(data.nbytes for _, data in weights if data is not None)
    head = outline.SerializeToString(deterministic=True)
    head += _field_header(onnx.ModelProto, "graph", length)
    if len(head) + length > MAX_MODEL_BYTES:
        raise UnsupportedModelError(
            f"The model takes {length / 2**30:.1f} GiB, and one ONNX file holds at most 2 GiB"
        )
    with io.BytesIO() as file:
        file.write(head + graph)
        for name, (head, data) in zip(model.graph.initializers, weights, strict=True):
            file.write(head)
            if data is not None and file.write(data.tobytes()) != data.nbytes:
                raise ModelError(f"The data of the initializer {name!r} does not fit its shape")
        return file.getvalue()


def _without_initializers(model: ir.Model) -> onnx.ModelProto:
    graph, outline = model.graph, copy.copy(model)
    outline.graph = ir.GraphView(  # type: ignore[assignment]
        graph.inputs,
        graph.outputs,
        nodes=graph,
        doc_string=graph.doc_string,
        opset_imports=graph.opset_imports,
        name=graph.name,
        metadata_props=graph.metadata_props,
    )
    return ir.serde.serialize_model(outline)


def _split(value: ir.Value) -> tuple[bytes, ir.TensorProtocol | None]:
    """An initializer's bytes up to its raw data, and the tensor that has that data."""
    tensor = value.const_value
    if tensor is None:
        raise UnsupportedModelError(f"The initializer {value.name!r} has no data")
    if tensor.dtype == ir.DataType.STRING:
        proto = ir.serde.serialize_tensor(tensor)
        proto.name = value.name or ""
        head, data = proto.SerializeToString(), None
    else:
        proto = onnx.TensorProto(name=value.name, data_type=tensor.dtype, dims=tensor.shape.numpy())
        raw_header = _field_header(onnx.TensorProto, "raw_data", tensor.nbytes)
        head, data = proto.SerializeToString() + raw_header, tensor
    length = len(head) + (0 if data is None else data.nbytes)
    return _field_header(onnx.GraphProto, "initializer", length) + head, data


def _field_header(message: Any, field: str, length: int) -> bytes:
    """The tag and the varint that start a length-delimited field numbered below 16."""
    header = bytearray([message.DESCRIPTOR.fields_by_name[field].number << 3 | 2])
    while length > 0x7F:
        header.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes([*header, length])
