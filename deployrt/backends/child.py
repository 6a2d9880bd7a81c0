"""A Python process for work that must not hold up or bring down the application."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import IO

# Replies get the real standard output; whatever a library prints goes to standard error.
_START = """
import importlib, json, os, sys
replies = os.fdopen(os.dup(1), "wb")
os.dup2(2, 1)
sys.path[:] = json.loads(sys.argv[1])
importlib.import_module(sys.argv[2]).serve(replies)
"""


def start_child(
    module: str, stderr: IO[bytes] | int | None, env: Mapping[str, str] | None = None
) -> subprocess.Popen[bytes]:
    """Runs ``module.serve(replies)``, with pipes for its standard input and its replies."""
    paths = [*map(os.path.abspath, sys.path), str(Path(__file__).parents[2])]
    return subprocess.Popen(
        [sys.executable, "-I", "-c", _START, json.dumps(paths), module],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=stderr,
        env={**os.environ, **(env or {})},
        start_new_session=True,  # Ctrl-C is for the application to handle.
    )
