"""The JSON program format of Paddle 3, which it calls PIR."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

from deployrt.formats.paddle.pir_names import Signature, signature
from deployrt.formats.paddle.program import Operator, Output, Program
from deployrt.tensors import TensorSpec

SUFFIX = ".json"
_DTYPES = {
    "bool": "bool",
    "i8": "int8",
    "ui8": "uint8",
    "i16": "int16",
    "i32": "int32",
    "i64": "int64",
    "f16": "float16",
    "bf16": "bfloat16",
    "f32": "float32",
    "f64": "float64",
    "c64": "complex64",
    "c128": "complex128",
}


def read(data: bytes) -> Program:
    """Raises ``ValueError``, ``LookupError`` or ``TypeError`` for what is not such a program."""
    return _Reader(json.loads(data)).program()


def rewrite(data: bytes, part: Program) -> bytes:
    """The file with only the operators and outputs of ``part``. It takes the same weights."""
    document = json.loads(data)
    reader = _Reader(document)
    reader.program()
    entries = reader.entries
    kept = {operator.position for operator in part.live_operators()}
    fetched = [reader.ids[output.variable] for output in part.outputs]
    needed = set(fetched)
    for position in reversed(range(len(entries))):  # Add the plumbing between those operators.
        entry = entries[position]
        if entry["#"] in ("p", "1.data") or needed.intersection(_ids(_results(entry))):
            kept.add(position)
        if position in kept:
            needed.update(_ids(entry.get("I", ())))

    fetch = next(entry for entry in entries if entry["#"] == "1.fetch")
    results = {result["%"]: result for entry in entries for result in _results(entry)}
    free_id = max(results) + 1
    entries[:] = [entries[position] for position in sorted(kept)]
    for column, (output, source) in enumerate(zip(part.outputs, fetched, strict=True)):
        attributes = [
            {"N": "name", "AT": {"#": "0.a_str", "D": output.name}},
            {"N": "col", "AT": {"#": "0.a_i32", "D": column}},
        ]
        result = {**results[source], "%": free_id + column}
        entries.append({**fetch, "A": attributes, "I": [{"%": source}], "O": [result]})
    return json.dumps(document, separators=(",", ":"), sort_keys=True).encode()


class _Reader:
    """Values are numbered, and one may be a list of tensors. Each tensor becomes a variable."""

    def __init__(self, document: Any) -> None:
        if not isinstance(document, dict) or document.get("base_code", {}).get("magic") != "pir":
            raise ValueError("it is JSON of another kind")
        self.entries: list[Any] = document["program"]["regions"][0]["blocks"][0]["ops"]
        self._version = document["base_code"].get("version")
        self.ids: dict[str, int] = {}  # Of a value that is this variable alone.
        self._variables: dict[int, list[str]] = {0: []}  # 0 stands for an input left out.
        self._tensors: dict[str, TensorSpec] = {}

    def program(self) -> Program:
        operators, inputs, weights, outputs = [], [], [], []
        for position, entry in enumerate(self.entries):
            kind = entry["#"]
            if kind == "p":
                weights += self._declare(entry["O"], _text(entry["A"][3]))
                continue
            attributes = {each["N"]: _attribute(each["AT"]) for each in entry.get("A", ())}
            operands = [self._variables[number] for number in _ids(entry["I"])]
            if kind in ("1.data", "1.feed"):
                inputs += self._declare(entry["O"][0], _text(attributes["name"]))
            elif kind == "1.fetch":
                outputs.append((attributes["col"], _text(attributes["name"]), operands[0][0]))
            elif kind == "0.combine":
                self._alias(entry["O"][0], [name for names in operands for name in names])
            elif kind == "0.slice":
                self._alias(entry["O"][0], [operands[0][attributes["index"]]])
            elif kind == "0.split":
                for result, name in zip(entry["O"], operands[0], strict=True):
                    self._alias(result, [name])
            else:
                results = [self._declare(result) for result in entry["O"]]
                operators.append(_operator(kind, operands, results, attributes, position))
        return Program(
            operators=tuple(operators),
            tensors=self._tensors,
            inputs=tuple(inputs),
            outputs=tuple(Output(name, variable) for _, name, variable in sorted(outputs)),
            weights=tuple(sorted(weights)),
            has_control_flow=any(entry.get("regions") for entry in self.entries),
            inner_types=frozenset(_inner_types(self.entries)),
            format_version=self._version if type(self._version) is int else None,
        )

    def _alias(self, result: Any, names: list[str]) -> None:
        self._variables[result["%"]] = names
        if result["TT"]["#"] != "0.t_vec":
            self.ids[names[0]] = result["%"]

    def _declare(self, result: Any, name: str = "") -> list[str]:
        name, kind = name or f"value_{result['%']}", result["TT"]
        members = {name: kind}
        if kind["#"] == "0.t_vec":
            members = {f"{name}_{index}": member for index, member in enumerate(kind["D"])}
        for member_name, member in members.items():
            if member["#"] == "0.t_dtensor":
                dtype, shape = member["D"][:2]
                if not all(type(size) is int for size in shape):
                    raise ValueError(f"{member_name!r} has a shape that is not whole numbers")
                sizes = tuple(max(size, -1) for size in shape)
                dtype_name = _DTYPES[dtype["#"].removeprefix("0.t_")]
                self._tensors[member_name] = TensorSpec(member_name, sizes, dtype_name)
        self._alias(result, list(members))
        return list(members)


def _inner_types(entries: list[Any]) -> Iterator[str]:
    for region in (region for entry in entries for region in entry.get("regions", ())):
        for block in region["blocks"]:
            # Dialect 1 computes. The others only pass values on.
            kinds = (entry["#"] for entry in block["ops"])
            yield from (_signature(kind).type for kind in kinds if kind.startswith("1."))
            yield from _inner_types(block["ops"])


def _signature(kind: str) -> Signature:
    return signature(kind.partition(".")[2].removesuffix("_"))


def _operator(
    kind: str,
    operands: list[list[str]],
    results: list[list[str]],
    attributes: dict[str, Any],
    position: int,
) -> Operator:
    known = _signature(kind)

    def slots(names: tuple[str, ...], values: list[list[str]]) -> dict[str, list[str]]:
        return {
            names[index] if index < len(names) else str(index): value
            for index, value in enumerate(values)
            if value
        }

    renamed = {known.attributes.get(name, name): value for name, value in attributes.items()}
    inputs, outputs = slots(known.inputs, operands), slots(known.outputs, results)
    return Operator(known.type, inputs, outputs, renamed, position)


def _attribute(attribute: Any) -> Any:
    if "VD" in attribute:  # NaN and the infinities, as text.
        return float(attribute["VD"])
    value = attribute.get("D")
    if attribute["#"] == "0.a_array":
        return [_attribute(member) for member in value]
    return value[-1] if attribute["#"] == "1.a_scalar" else value


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError("a name in it is not text")
    return value.encode().decode()  # Refuses lone surrogates.


def _results(entry: Any) -> list[Any]:
    return [entry["O"]] if entry["#"] == "p" else entry["O"]


def _ids(values: Any) -> list[int]:
    return [value["%"] for value in values]
