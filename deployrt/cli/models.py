"""The arguments that choose a model's classes and thresholds, and loading it with them."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from dataclasses import replace
from difflib import get_close_matches
from typing import TYPE_CHECKING

from deployrt.cli.common import MODEL_HELP, fraction
from deployrt.errors import OptionError
from deployrt.hub.names import DEFAULT_MODEL
from deployrt.option import RuntimeOption

if TYPE_CHECKING:
    from deployrt.vision.pipeline.spec import ModelSpec


def add_model_arguments(
    parser: argparse.ArgumentParser, default_conf: float | None, conf_help: str
) -> None:
    parser.add_argument(
        "--model",
        "--model_dir",
        "-m",
        default=DEFAULT_MODEL,
        help=f"{MODEL_HELP}. Default: {DEFAULT_MODEL}",
    )
    parser.add_argument(
        "--labels", metavar="FILE", help="the model's class names in order, one a line"
    )
    parser.add_argument(
        "--conf",
        "--conf_threshold",
        type=fraction,
        default=default_conf,
        metavar="SCORE",
        help=conf_help,
    )
    parser.add_argument(
        "--iou",
        "--nms_iou_threshold",
        type=fraction,
        metavar="OVERLAP",
        help="the overlap above which NMS drops a box",
    )


def spec_from(args: argparse.Namespace, option: RuntimeOption) -> ModelSpec:
    """The model that the arguments name. No backend starts yet."""
    from deployrt.configs.labels import read_labels
    from deployrt.vision.loader import load_spec

    labels = read_labels(args.labels) if args.labels else ()
    spec = load_spec(args.model, option)
    if labels and spec.labels and len(labels) != len(spec.labels):
        raise OptionError(
            f"{args.labels} has {len(labels)} names, but the model has {len(spec.labels)} classes"
        )
    return replace(spec, labels=labels or spec.labels)


def class_ids(words: Sequence[str], labels: Sequence[str]) -> tuple[int, ...]:
    """The classes that ``--classes`` names. A word may hold several, with commas between."""
    from deployrt.configs.annotations import NameIndex

    index = NameIndex(labels)
    ids: list[int] = []
    for word in words:
        for name in [word] if index.find(word) else filter(None, map(str.strip, word.split(","))):
            if found := index.find(name):
                ids += found
            elif name.isdecimal() and int(name) < (len(labels) or 2**31):
                ids.append(int(name))
            else:
                raise OptionError(f"The model has no class {name!r}. {_advice(name, labels)}")
    if not ids:
        raise OptionError("--classes names no class")
    return tuple(ids)


def _advice(name: str, labels: Sequence[str]) -> str:
    if not labels:
        return "It has no class names: give ids, or name its classes with --labels FILE."
    close = get_close_matches(name, labels, n=1, cutoff=0.7)
    guess = f"Did you mean {close[0]!r}? " if close else ""
    return f"{guess}Its classes are: {', '.join(labels[:100])}{', ...' * (len(labels) > 100)}"
