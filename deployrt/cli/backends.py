"""For the commands that go through the backends one by one."""

from __future__ import annotations

import argparse
import re

from deployrt.chain import CANDIDATES, Candidate
from deployrt.errors import BackendError, NoBackendError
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


def reason_of(error: BackendError) -> str:
    """Why one pinned backend failed, on one line and without the chain's heading."""
    text = str(error)
    if isinstance(error, NoBackendError):
        text = re.split(r"\n  - [\w-]+: ", text, maxsplit=1)[-1]
    return " ".join(text.split())
