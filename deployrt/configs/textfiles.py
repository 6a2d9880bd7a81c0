"""Reading the small text and YAML files that come with a model, within limits."""

from __future__ import annotations

import json
import os
from contextlib import suppress
from typing import Any, ClassVar

import yaml

from deployrt.errors import ModelError

# A PaddleDetection or PaddleX export's settings.
CONFIG_NAMES = ("infer_cfg.yml", "infer_cfg.yaml", "inference.yml", "inference.yaml")

MAX_BYTES = 8 * 2**20  # 21,000 class names take under 1 MB.
MAX_YAML_DEPTH = 32
MAX_YAML_VALUES = 250_000  # With every alias written out.

_WORDS = {
    **dict.fromkeys(("true", "yes", "on"), True),
    **dict.fromkeys(("false", "no", "off"), False),
    **dict.fromkeys(("", "null", "~")),
}

_SafeLoader: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class _TextLoader(_SafeLoader):
    """Makes only dicts, lists and text, so that a label such as ``no`` or ``007`` survives."""

    yaml_constructors: ClassVar[dict[str, Any]] = {}


def read_text(path: str | os.PathLike[str], may_be_empty: bool = False) -> str:
    """The text of a UTF-8, UTF-16 or UTF-32 file. Older encodings can't be told apart."""
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_BYTES + 1)
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise ModelError(f"Cannot read {path}: {reason}") from error
    if len(data) > MAX_BYTES:
        raise ModelError(f"{path} is over the limit of {MAX_BYTES >> 20} MB. Is it the right file?")
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ModelError(
            f"{path} is not Unicode text (see line {line}). "
            "If it is the right file, save it as UTF-8."
        ) from None
    if "\0" in text:
        raise ModelError(f"{path} holds binary data, not text. Is it the right file?")
    if not (may_be_empty or text.strip()):
        raise ModelError(f"{path} is empty")
    if text.startswith("version https://git-lfs"):
        raise ModelError(f"{path} is a Git LFS pointer, not the file itself. Run git lfs pull.")
    return text


def read_yaml(path: str | os.PathLike[str]) -> Any:
    """A YAML file as dicts, lists and text. Tags are ignored, so nothing in it can run."""
    text = read_text(path)
    try:
        _check_limits(text, path)
        documents = [one for one in yaml.load_all(text, _TextLoader) if one != ""]
    except yaml.YAMLError as error:
        where = _position(text, getattr(error, "problem_mark", None))
        problem = getattr(error, "problem", None) or " ".join(str(error).split())
        raise ModelError(f"{path} is not valid YAML{where}: {problem}") from None
    if len(documents) != 1:
        raise ModelError(f"{path} must hold one YAML document, but holds {len(documents)}")
    return documents[0]


def typed(value: Any) -> Any:
    """Turn text into numbers and flags. A key with no value counts as absent."""
    if isinstance(value, dict):
        items = {key: typed(item) for key, item in value.items()}
        return {key: item for key, item in items.items() if item is not None}
    if isinstance(value, list):
        return [typed(item) for item in value]
    if len(value) <= 100:
        for number in (int, float):
            with suppress(ValueError):
                return number(value)
    return _WORDS.get(value.lower(), value)


def _position(text: str, mark: Any) -> str:
    if mark is None:
        return ""
    # Quoting the line shows up what can't be seen, such as a tab or a no-break space.
    line = "".join(text.splitlines()[mark.line : mark.line + 1])
    return f" at line {mark.line + 1}, column {mark.column + 1} ({line[:60]!r})"


def _check_limits(text: str, path: str | os.PathLike[str]) -> None:
    """Measure the document from its stream of events, before anything is built."""
    total = 0
    anchored: dict[str | None, tuple[int, int]] = {}  # How many values, and how deep.
    open_nodes: list[tuple[str | None, int]] = []  # Anchor, and the total where it starts.
    reached = [0]  # The greatest depth inside the document and each open node.
    for event in yaml.parse(text, _TextLoader):
        depth = len(open_nodes)
        if isinstance(event, yaml.CollectionStartEvent):
            open_nodes.append((event.anchor, total))
            reached.append(depth + 1)
            total += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            (anchor, start), deepest = open_nodes.pop(), reached.pop()
            anchored[anchor] = total - start, deepest - depth + 1
            reached[-1] = max(reached[-1], deepest)
        elif isinstance(event, yaml.AliasEvent):
            if any(anchor == event.anchor for anchor, _ in open_nodes):
                raise ModelError(f"{path} has an alias, *{event.anchor}, that contains itself")
            count, height = anchored.get(event.anchor, (1, 0))
            total += count
            reached[-1] = max(reached[-1], depth + height)
        elif isinstance(event, yaml.ScalarEvent):
            weight = 1 + len(event.value) // 256  # Or aliases could repeat one huge text.
            anchored[event.anchor] = weight, 0
            total += weight
        elif isinstance(event, yaml.DocumentStartEvent):
            total += 1
        if reached[-1] > MAX_YAML_DEPTH:
            raise ModelError(f"{path} is nested deeper than the limit of {MAX_YAML_DEPTH} levels")
        if total > MAX_YAML_VALUES:
            raise ModelError(
                f"{path} holds more than the limit of {MAX_YAML_VALUES:,} values, counting what "
                "its aliases stand for"
            )
