"""Compiling each kernel file once per machine, and loading it once per process."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from deployrt.cache import Cache, make_key
from deployrt.cuda.driver import Driver

_ELEMENT_TYPES = Path(__file__).with_name("element.cu")
_loaded: dict[tuple[Driver, Path, tuple[tuple[str, int], ...]], dict[str, Any]] = {}


def kernel_source(file: Path, **defines: int) -> str:
    """The whole text to compile, so that the cache key covers all of it."""
    body = re.sub(
        r'^#include "(.+)"$',
        lambda include: file.with_name(include[1]).read_text("utf-8"),
        file.read_text("utf-8"),
        flags=re.MULTILINE,
    )
    lines = [f"#define {name} {int(value)}" for name, value in defines.items()]
    return "\n".join([*lines, _ELEMENT_TYPES.read_text("utf-8"), body])


def load_kernels(driver: Driver, cache: Cache, file: Path, **defines: int) -> dict[str, Any]:
    """The kernels of a ``.cu`` file, by name. The driver's context must be current."""
    variant = (driver, file, tuple(defines.items()))
    if variant not in _loaded:
        source, gpu = kernel_source(file, **defines), driver.gpu
        binary = cache.get_or_build(
            "kernels",
            make_key(source, gpu.capability, gpu.driver_version, driver.name),
            lambda: driver.compile(source),
            f"{file.name} for {gpu.name}",
        )
        names = re.findall(r"^KERNEL\(\w+\) (\w+)", source, re.MULTILINE)
        _loaded.setdefault(variant, driver.load_kernels(binary, names))
    return _loaded[variant]
