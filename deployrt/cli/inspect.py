"""Show a model's inputs, outputs, preprocessing and decoding, and which backends can run it.

Each backend really loads the model and runs it once. For TensorRT that builds an engine, which
can take minutes: --device cpu or --no-backends avoids it.
"""

from __future__ import annotations

import argparse
import os
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from deployrt.cli.common import MODEL_HELP, ExitCode, add_runtime_arguments, option_from
from deployrt.cli.console import print_json, print_table
from deployrt.cli.family_flags import add_family_arguments, family_keywords
from deployrt.errors import BackendError
from deployrt.option import RuntimeOption

if TYPE_CHECKING:
    from deployrt.chain import Candidate
    from deployrt.vision.composite_spec import Spec

JSON_VERSION = 1
_SHOWN_LABELS = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help=MODEL_HELP)
    parser.add_argument("--no-backends", action="store_true", help="only read the files")
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")
    add_family_arguments(parser)
    add_runtime_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from deployrt.cli.backends import asked_candidates
    from deployrt.vision.loader import identify

    option = option_from(args)
    spec, evidence = identify(args.model, option, **family_keywords(args))
    facts = _facts(spec, evidence.reason)
    if not args.json:
        _print_facts(facts, spec)
    candidates = [] if args.no_backends else asked_candidates(args, option)
    trials = [_try(spec, candidate, option) for candidate in candidates]
    if args.json:
        print_json({"version": JSON_VERSION, **facts, "backends": trials})
    elif trials:
        print()
        print_table((t["backend"], "runs" if t["runs"] else "no", t["detail"]) for t in trials)
    return ExitCode.NO_BACKEND if trials and not any(t["runs"] for t in trials) else ExitCode.OK


def _facts(spec: Spec, reason: str) -> dict[str, Any]:
    from deployrt.vision.composite_spec import CompositeSpec
    from deployrt.vision.findings import what_it_finds
    from deployrt.vision.loader import model_class

    if isinstance(spec, CompositeSpec):
        parts = [
            {"role": role, **_facts(part, f"it is the part for {role}")}
            for role, part in zip(spec.roles, spec.parts, strict=True)
        ]
        return {
            "model": os.path.commonpath([part["model"] for part in parts]),
            "family": spec.family,
            "format": " and ".join(dict.fromkeys(part["format"] for part in parts)),
            "task": spec.model.task,
            "finds": what_it_finds(spec),
            "reason": reason,
            "settings": spec.describe(),
            "labels": list(spec.labels),
            "parts": parts,
        }
    info = spec.store.info
    return {
        "model": spec.store.source.name,
        "family": spec.family,
        "format": spec.store.source.format,
        "task": model_class(spec).task,
        "finds": what_it_finds(spec),
        "reason": reason,
        "inputs": [asdict(tensor) for tensor in info.inputs],
        "outputs": [asdict(tensor) for tensor in info.outputs],
        "outputs_after_nms": [asdict(tensor) for tensor, _ in info.nms.outputs] if info.nms else [],
        "preprocessing": spec.preprocessing.to_json(),
        spec.decoder.stage: spec.decoder.describe(spec.settings),
        "nms_from_graph": info.nms is not None,
        "labels": list(spec.labels),
        "notes": list(info.notes),
    }


def _try(spec: Spec, candidate: Candidate, option: RuntimeOption) -> dict[str, Any]:
    from deployrt.jobs.text import reason_of
    from deployrt.vision.loader import start_model

    try:
        with start_model(spec, candidate.pin(option)) as model:
            chosen = model.report.chosen
            details = (chosen.version, chosen.precision.upper(), chosen.detail, str(model.pipeline))
    except BackendError as error:
        return {"backend": candidate.name, "runs": False, "detail": reason_of(error)}
    return {"backend": candidate.name, "runs": True, "detail": ", ".join(filter(None, details))}


def _print_facts(facts: dict[str, Any], spec: Spec) -> None:
    def tensors(key: str) -> list[str]:
        return [f"{one['name']}: {one['dtype']} {list(one['shape'])}" for one in facts[key]]

    def settings(fields: dict[str, Any], title: str) -> str:
        listed = ", ".join(f"{name}={value}" for name, value in fields.items() if name != title)
        return f"{fields[title]}({listed})"

    labels = facts["labels"]
    names = ", ".join(labels[:_SHOWN_LABELS]) + ", ..." * (len(labels) > _SHOWN_LABELS)
    sections = {
        "model": [facts["model"]],
        "family": [f"{facts['family']} ({facts['format']}), as {facts['reason']}"],
        "task": [f"{facts['task']} ({facts['finds']})"],
    }
    if "parts" in facts:
        sections["settings"] = [f"{name}={value}" for name, value in facts["settings"].items()]
        _print_sections(sections)
        for its_facts, part in zip(facts["parts"], spec.parts, strict=True):
            print()
            _print_facts(its_facts, part)
        return
    decoder = spec.parts[0].decoder
    sections |= {
        "classes": [f"{len(labels)}: {names}" if labels else "unnamed"] * (facts["task"] != "ocr"),
        "inputs": tensors("inputs"),
        "outputs": tensors("outputs"),
        "after NMS": tensors("outputs_after_nms"),
        "preprocessing": [settings(step, "type") for step in facts["preprocessing"]],
        decoder.title: [
            settings(facts[decoder.stage], "method"),
            *["as the graph sets it"] * facts["nms_from_graph"],
        ],
        "notes": facts["notes"],
    }
    _print_sections(sections)


def _print_sections(sections: dict[str, list[str]]) -> None:
    print_table(
        ("" if place else title, line)
        for title, lines in sections.items()
        for place, line in enumerate(lines)
    )
