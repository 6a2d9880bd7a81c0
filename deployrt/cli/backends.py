"""For the commands that go through the backends one by one."""

from __future__ import annotations

import argparse

from deployrt.chain import CANDIDATES, Candidate
from deployrt.option import Backend, Device, RuntimeOption


def asked_candidates(args: argparse.Namespace, option: RuntimeOption) -> list[Candidate]:
    """All the backends, unless the arguments name a device or a backend."""
    unnamed = args.device is None and option.device == Device.CPU and args.backend == "auto"
    any_device = unnamed or option.gpu_optional
    return [
        candidate
        for candidate in CANDIDATES.values()
        if (any_device or candidate.device == option.device)
        and option.backend in (Backend.UNKOWN, candidate.backend)
    ]
