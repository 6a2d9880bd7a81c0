"""Reads what release 0fe2993 wrote, and compares today's values with it."""

import json
import math
from pathlib import Path

FOLDER = Path(__file__).resolve().parent / "0fe2993"


def recorded(name):
    return json.loads((FOLDER / f"{name}.json").read_text())


def lost(then, now, path=""):
    """Where ``now`` lacks or contradicts ``then``. It may have more keys."""
    if isinstance(then, dict) and isinstance(now, dict):
        missing = [f"{path}/{key} is missing" for key in then if key not in now]
        pairs = [(key, then[key], now[key]) for key in then if key in now]
    elif isinstance(then, list) and isinstance(now, list | tuple) and len(then) == len(now):
        missing, pairs = [], zip(range(len(then)), then, now, strict=True)
    elif isinstance(then, float) and isinstance(now, float):
        # Processors round differently, and JSON lines round boxes to three places.
        same = math.isclose(then, now, rel_tol=2e-4, abs_tol=2e-3 if abs(then) > 1 else 1e-4)
        return [] if same else [f"{path} was {then}, and is {now}"]
    else:
        return [] if then == now else [f"{path} was {then!r:.200}, and is {now!r:.200}"]
    return missing + [one for key, old, new in pairs for one in lost(old, new, f"{path}/{key}")]
