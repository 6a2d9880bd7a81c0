"""The arguments that choose a model's classes and thresholds, and loading it with them."""

from __future__ import annotations

import argparse
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from deployrt.cli.common import MODEL_HELP, fraction
from deployrt.cli.family_flags import add_family_arguments, family_keywords
from deployrt.errors import OptionError
from deployrt.hub.names import DEFAULT_MODEL
from deployrt.option import RuntimeOption

if TYPE_CHECKING:
    from deployrt.vision.composite_spec import Spec


def add_model_arguments(parser: argparse.ArgumentParser, conf_help: str) -> None:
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
    add_keyword_arguments(parser, conf_help)
    add_family_arguments(parser)


def add_keyword_arguments(parser: argparse.ArgumentParser, conf_help: str) -> None:
    """Add the arguments that ``keywords_from`` reads."""
    parser.add_argument(
        "--conf", "--conf_threshold", type=fraction, metavar="SCORE", help=conf_help
    )
    parser.add_argument(
        "--iou",
        "--nms_iou_threshold",
        type=fraction,
        metavar="OVERLAP",
        help="the overlap above which NMS drops a box",
    )
    parser.add_argument(
        "--agnostic-nms",
        action="store_true",
        default=None,
        help="let a box suppress those of other classes too, so that a van is not car and truck",
    )
    parser.add_argument(
        "--set",
        type=_keyword,
        action="append",
        default=[],
        metavar="KEYWORD=NUMBER",
        help="any other keyword of the model's predict, such as topk=3",
    )


def keywords_from(args: argparse.Namespace) -> dict[str, Any]:
    """Only those that were given. The model refuses one that its task lacks."""
    given = {"conf_threshold": args.conf, "nms_iou_threshold": args.iou}
    given |= {"agnostic_nms": args.agnostic_nms, **dict(args.set)}
    return {name: value for name, value in given.items() if value is not None}


def spec_from(args: argparse.Namespace, option: RuntimeOption) -> Spec:
    """The model that the arguments name. No backend starts yet."""
    from deployrt.configs.labels import read_labels
    from deployrt.vision.loader import load_spec

    labels = read_labels(args.labels) if args.labels else ()
    spec = load_spec(args.model, option, **family_keywords(args))
    if labels and spec.labels and len(labels) != len(spec.labels):
        raise OptionError(
            f"{args.labels} has {len(labels)} names, but the model has {len(spec.labels)} classes"
        )
    spec.settings_for(**keywords_from(args))  # It refuses what the task lacks.
    return replace(spec, labels=labels or spec.labels)


def _keyword(text: str) -> tuple[str, float]:
    name, _, value = text.partition("=")
    try:
        return name.replace("-", "_"), int(value) if value.isdecimal() else float(value)
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected KEYWORD=NUMBER, not {text!r}") from None
