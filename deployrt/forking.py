"""What a forked child must do with the vendor objects that it inherits."""

import ctypes
import os
from collections.abc import Callable


def in_forked_children(hook: Callable[[], None]) -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=hook)


def never_free(inherited: object) -> None:
    """Its destructor would wait for threads that the child does not have, or crash."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(inherited))
