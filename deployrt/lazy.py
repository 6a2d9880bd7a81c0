"""Package attributes that are imported on first use, to keep ``import deployrt`` quick.

A lazy package lists its names in ``__init__.pyi``, which type checkers and editors read too::

    from deployrt.vision.loader import load as load  # A name.
    from deployrt import vision as vision  # A submodule of the package itself.

Imports are absolute. One without ``as`` is private to the stub, as it is to a type checker.
"""

import ast
import importlib
import pkgutil
import sys
from collections.abc import Callable
from typing import Any


def lazy_exports(package: str) -> tuple[Callable[[str], Any], Callable[[], list[str]], list[str]]:
    """Make a package's ``__getattr__``, ``__dir__`` and ``__all__``."""
    homes = {
        alias.name: statement.module
        for statement in ast.parse(pkgutil.get_data(package, "__init__.pyi") or b"").body
        if isinstance(statement, ast.ImportFrom) and statement.module
        for alias in statement.names
        if alias.asname == alias.name
    }

    def get(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        if homes[name] == package:
            return importlib.import_module(f"{package}.{name}")
        value = getattr(importlib.import_module(homes[name]), name)
        setattr(sys.modules[package], name, value)
        return value

    # A star import leaves submodules out, since some need an extra.
    return get, lambda: sorted(homes), sorted(name for name in homes if homes[name] != package)
