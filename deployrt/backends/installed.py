"""Whether a backend's library is there, without the cost of importing it."""

from importlib.util import find_spec


def is_installed(module: str) -> bool:
    try:
        return find_spec(module) is not None
    except ValueError:  # It is imported already, and has no spec.
        return True
