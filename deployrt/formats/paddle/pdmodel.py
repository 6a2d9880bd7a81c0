"""The protobuf program format of Paddle 1 and 2: ``.pdmodel`` and ``__model__``."""

from __future__ import annotations

from typing import Any

from google.protobuf.message import DecodeError

from deployrt.formats.paddle.program import Operator, Output, Program
from deployrt.formats.paddle.schema import ATTRIBUTE_FIELDS, DENSE_TENSOR, DTYPES, new_message
from deployrt.tensors import TensorSpec

SUFFIX = ".pdmodel"


def read(data: bytes) -> Program:
    """Raises ``ValueError`` or ``LookupError`` for what is not such a program."""
    blocks = _parse(data).blocks
    if not blocks:
        raise ValueError("it holds no operators")
    dense = [variable for variable in blocks[0].variables if variable.type.kind == DENSE_TENSOR]
    operators = [_operator(raw, position) for position, raw in enumerate(blocks[0].operators)]

    def by_column(kind: str) -> list[Operator]:
        found = (operator for operator in operators if operator.type == kind)
        return sorted(found, key=lambda operator: operator.attributes["col"])

    fetched = [operator.inputs["X"][0] for operator in by_column("fetch")]
    return Program(
        operators=tuple(op for op in operators if op.type not in ("feed", "fetch")),
        tensors={variable.name: _tensor(variable) for variable in dense},
        inputs=tuple(operator.outputs["Out"][0] for operator in by_column("feed")),
        outputs=tuple(Output(name, name) for name in dict.fromkeys(fetched)),
        weights=tuple(sorted(variable.name for variable in dense if variable.persistable)),
        has_control_flow=len(blocks) > 1,
        inner_types=frozenset(_text(op.type) for block in blocks[1:] for op in block.operators),
    )


def rewrite(data: bytes, part: Program) -> bytes:
    """The file with only the operators and outputs of ``part``. It takes the same weights."""
    message = _parse(data)
    operators = message.blocks[0].operators
    kept = {operator.position for operator in part.live_operators()}
    fetch = new_message("Operator")
    fetch.CopyFrom(next(operator for operator in operators if operator.type == "fetch"))
    for position in reversed(range(len(operators))):
        if position not in kept and operators[position].type != "feed":
            del operators[position]
    for column, output in enumerate(part.outputs):
        fetch.inputs[0].variables[:] = [output.variable]
        next(each for each in fetch.attributes if each.name == "col").int = column
        operators.append(fetch)
    return message.SerializeToString()


def with_flips(data: bytes) -> bytes:
    """Paddle 2 writes ``[::-1]`` with an end of -1, which Paddle 3 reads as an empty slice. Both
    read a flip alike."""
    if b"strided_slice" not in data:
        return data
    message = _parse(data)
    for raw in (operator for block in message.blocks for operator in block.operators):
        if raw.type == "strided_slice" and _only_reverses(_operator(raw, 0)):
            raw.type = "flip"
            for fields, old, new in ((raw.inputs, "Input", "X"), (raw.attributes, "axes", "axis")):
                for place in reversed(range(len(fields))):
                    if fields[place].name != old:
                        del fields[place]
                fields[0].name = new
    return message.SerializeToString()


def _only_reverses(operator: Operator) -> bool:
    given = operator.attributes
    return (
        list(operator.inputs) == ["Input"]
        and not given.get("decrease_axis")
        and set(given["ends"]) == set(given["strides"]) == {-1}
        and set(given["starts"]) <= {-1, 2**31 - 1}
    )


def _parse(data: bytes) -> Any:
    message = new_message("Program")
    try:
        message.ParseFromString(data)
    except DecodeError as error:
        raise ValueError("its protobuf encoding is broken") from error
    return message


def _text(field: str | bytes) -> str:
    if isinstance(field, bytes):  # What protobuf hands back for invalid UTF-8.
        raise ValueError(f"the name {field[:80]!r} is not text")
    return field


def _tensor(variable: Any) -> TensorSpec:
    tensor = variable.type.dense.tensor
    if tensor.dtype not in DTYPES:
        raise ValueError(f"{variable.name!r} has the unknown data type {tensor.dtype}")
    shape = tuple(max(size, -1) for size in tensor.shape)
    return TensorSpec(_text(variable.name), shape, DTYPES[tensor.dtype])


def _operator(raw: Any, position: int) -> Operator:
    inputs, outputs = (
        {slot.name: list(map(_text, slot.variables)) for slot in slots if slot.variables}
        for slots in (raw.inputs, raw.outputs)
    )
    attributes: dict[str, Any] = {}
    for attribute in raw.attributes:
        field = ATTRIBUTE_FIELDS.get(attribute.kind)
        if field is None or attribute.name == "op_callstack":
            continue
        value = getattr(attribute, field)
        if field.startswith("variable"):  # An attribute that is computed at run time.
            inputs[attribute.name] = list(map(_text, [value] if field == "variable" else value))
        elif field == "scalar":
            attributes[attribute.name] = _scalar(value)
        elif field == "scalars":
            attributes[attribute.name] = list(map(_scalar, value))
        else:
            attributes[attribute.name] = list(value) if field.endswith("s") else value
    return Operator(_text(raw.type), inputs, outputs, attributes, position)


def _scalar(scalar: Any) -> float | None:
    return next((value for _, value in scalar.ListFields()), None)
