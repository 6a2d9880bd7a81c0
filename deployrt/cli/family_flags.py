"""The flags for ``load``'s keywords, which settle what a model's files leave open."""

from __future__ import annotations

import argparse
import re
from typing import Any


def _size(text: str) -> int | tuple[int, int]:
    if not (match := re.fullmatch(r"([0-9]{1,6})(?:[x,]([0-9]{1,6}))?", text)):
        raise argparse.ArgumentTypeError(f"expected a side or HEIGHTxWIDTH, not {text!r}")
    return (int(match[1]), int(match[2])) if match[2] else int(match[1])


_FLAGS: dict[str, dict[str, Any]] = {
    "task": {"help": "refuse a model of another task"},
    "family": {"help": "the model's class, where its files fit several"},
    "config_file": {"metavar": "FILE", "help": "its configuration, if that is not beside it"},
    "num_classes": {"type": int, "metavar": "N", "help": "how many classes it has"},
    "size": {"type": _size, "metavar": "HxW", "help": "the input size, if it is not fixed"},
    "layout": {"help": "how to read its output, as a refusal advises"},
    "activation": {"help": "for weights that do not record it"},
}


def add_family_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "what the model's files leave open", "Where a message advises name=VALUE, use --name VALUE."
    )
    for name, settings in _FLAGS.items():
        flags = dict.fromkeys((f"--{name.replace('_', '-')}", f"--{name}"))
        group.add_argument(*flags, dest=f"model_{name}", **{"metavar": "NAME", **settings})


def family_keywords(args: argparse.Namespace) -> dict[str, Any]:
    """The keywords for ``load`` that were given."""
    given = {name: getattr(args, f"model_{name}") for name in _FLAGS}
    return {name: value for name, value in given.items() if value is not None}
