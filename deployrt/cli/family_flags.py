"""The flags for ``load``'s keywords, which settle what a model's files leave open.

They come from the table of families, so a new keyword is a flag at once.
"""

from __future__ import annotations

import argparse
import ast
import inspect
import re
from collections.abc import Callable
from functools import cache
from typing import Any

_HELP = {
    "task": ("NAME", "refuse a model of another task"),
    "family": ("NAME", "the model's class, where its files fit several"),
    "config_file": ("FILE", "its configuration, if that is not beside it"),
    "labels": ("FILE", "its class names in order, one a line"),
    "num_classes": ("N", "how many classes it has"),
    "size": ("HxW", "the input size, if it is not fixed"),
    "layout": ("NAME", "how to read its output, as a refusal advises"),
    "activation": ("NAME", "for weights that do not record it"),
    "anchors": ("LISTS", "for weights that do not record them: [[W,H,...],...]"),
    "kpt_shape": ("POINTS,VALUES", "for a pose model that does not record its keypoints"),
    "mean": ("R,G,B", "what normalising subtracts"),
    "std": ("R,G,B", "what normalising divides by"),
    "label_path": ("FILE", "an OCR model's dictionary"),
    "max_side_len": ("N", "the longest side at which OCR looks for text"),
    "tile": (
        "HxW",
        "cut large pictures into overlapping tiles, to find small objects",
    ),
    "tile_overlap": ("SHARE", "how much neighbouring tiles overlap"),
}


@cache
def load_keywords() -> dict[str, tuple[str, list[str]]]:
    """Each keyword's annotation, and the families that take it."""
    from deployrt.vision.families import FAMILIES
    from deployrt.vision.loader import identify

    found: dict[str, tuple[str, list[str]]] = {}
    takers: list[tuple[str, Callable[..., Any]]] = [("any model", identify)]
    takers += [(row.name, row.describe) for row in FAMILIES if row.model]
    for taker, function in takers:
        for one in inspect.signature(function).parameters.values():
            if one.kind is one.KEYWORD_ONLY:
                found.setdefault(one.name, (str(one.annotation), []))[1].append(taker)
    return found


def flag_for(keyword: str) -> str:
    return f"--{keyword.replace('_', '-')}"


def add_family_arguments(parser: argparse.ArgumentParser) -> None:
    """A flag that the command already has stays the command's own."""
    group = parser.add_argument_group("what the model's files leave open")
    for name, (annotation, takers) in load_keywords().items():
        if flag_for(name) in parser._option_string_actions:
            continue
        metavar, text = _HELP.get(name, ("VALUE", f"for {', '.join(takers[:3])}"))
        is_text = not re.search(r"\b(int|float|bool|Any|Size|Colours)\b", annotation)
        group.add_argument(
            *dict.fromkeys((flag_for(name), f"--{name}")),
            dest=f"model_{name}",
            type=_size if name in ("size", "tile") else str if is_text else _literal,
            metavar=metavar,
            help=text,
        )


def family_keywords(args: argparse.Namespace) -> dict[str, Any]:
    """The keywords for ``load`` that were given."""
    given = {name: getattr(args, f"model_{name}", None) for name in load_keywords()}
    return {name: value for name, value in given.items() if value is not None}


def _size(text: str) -> int | tuple[int, int]:
    if not (match := re.fullmatch(r"([0-9]{1,6})(?:[x,]([0-9]{1,6}))?", text)):
        raise argparse.ArgumentTypeError(f"expected a side or HEIGHTxWIDTH, not {text!r}")
    return (int(match[1]), int(match[2])) if match[2] else int(match[1])


def _literal(text: str) -> Any:
    """A number, a truth or a list. Anything else stays text, for the family to judge."""
    try:
        return ast.literal_eval(text.title() if text.lower() in ("true", "false") else text)
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return text
