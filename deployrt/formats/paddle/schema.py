"""The protobuf messages of Paddle's files, as far as we read them.

Fields that are left out here survive parsing and writing as unknown fields.
"""

from __future__ import annotations

from functools import cache
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

# A type is a protobuf scalar or one of these messages; "*" marks a repeated field.
_MESSAGES = {
    "Program": {"blocks": (1, "*Block"), "version": (4, "Version")},
    "Version": {"version": (1, "int64")},
    "Block": {"variables": (3, "*Variable"), "operators": (4, "*Operator")},
    "Variable": {"name": (1, "string"), "type": (2, "Type"), "persistable": (3, "bool")},
    "Type": {"kind": (1, "int32"), "dense": (3, "Dense")},
    "Dense": {"tensor": (1, "Tensor")},
    "Tensor": {"dtype": (1, "int32"), "shape": (2, "*int64")},
    "Operator": {
        "inputs": (1, "*Slot"),
        "outputs": (2, "*Slot"),
        "type": (3, "string"),
        "attributes": (4, "*Attribute"),
    },
    "Slot": {"name": (1, "string"), "variables": (2, "*string")},
    "Scalar": {"boolean": (2, "bool"), "integer": (3, "int64"), "real": (4, "double")},
    "Attribute": {
        "name": (1, "string"),
        "kind": (2, "int32"),
        "int": (3, "int32"),
        "float": (4, "float"),
        "string": (5, "string"),
        "ints": (6, "*int32"),
        "floats": (7, "*float"),
        "strings": (8, "*string"),
        "bool": (10, "bool"),
        "bools": (11, "*bool"),
        "long": (13, "int64"),
        "longs": (15, "*int64"),
        "doubles": (16, "*double"),
        "variable": (17, "string"),
        "variables": (18, "*string"),
        "double": (19, "double"),
        "scalar": (20, "Scalar"),
        "scalars": (21, "*Scalar"),
    },
}

# The field of an Attribute that holds its value, by the attribute's kind.
ATTRIBUTE_FIELDS = {
    0: "int",
    1: "float",
    2: "string",
    3: "ints",
    4: "floats",
    5: "strings",
    6: "bool",
    7: "bools",
    9: "long",
    11: "longs",
    12: "doubles",
    13: "variable",
    14: "variables",
    15: "double",
    16: "scalar",
    17: "scalars",
}
DENSE_TENSOR = 7  # A Type's kind.
DTYPES = {
    0: "bool",
    1: "int16",
    2: "int32",
    3: "int64",
    4: "float16",
    5: "float32",
    6: "float64",
    20: "uint8",
    21: "int8",
    22: "bfloat16",
    23: "complex64",
    24: "complex128",
}


def new_message(name: str) -> Any:
    return message_factory.GetMessageClass(_pool().FindMessageTypeByName(f"paddle.{name}"))()


@cache
def _pool() -> descriptor_pool.DescriptorPool:
    kinds = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="paddle.proto", package="paddle")
    for message_name, fields in _MESSAGES.items():
        message = file.message_type.add(name=message_name)
        for name, (number, spelling) in fields.items():
            label = kinds.LABEL_REPEATED if spelling[0] == "*" else kinds.LABEL_OPTIONAL
            field = message.field.add(name=name, number=number, label=label)
            type_name = spelling.lstrip("*")
            if type_name in _MESSAGES:
                field.type, field.type_name = kinds.TYPE_MESSAGE, f".paddle.{type_name}"
            else:
                field.type = getattr(kinds, f"TYPE_{type_name.upper()}")
    pool = descriptor_pool.DescriptorPool()  # Our own, so that Paddle's messages cannot clash.
    pool.Add(file)
    return pool
