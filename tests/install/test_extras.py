"""No choice of extras installs two wheels that overwrite each other, or mixes CUDA versions."""

import re
import sys
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

PROJECT = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
EXTRAS = PROJECT["optional-dependencies"]
PLATFORMS = [
    ("linux", "x86_64"),
    ("linux", "aarch64"),
    ("win32", "AMD64"),
    ("win32", "ARM64"),
    ("darwin", "arm64"),
    ("darwin", "x86_64"),
]


def requirements_of(name, extra):
    if name == "deployrt":
        return EXTRAS[extra] if extra else PROJECT["dependencies"]
    try:
        return metadata.requires(name) or []
    except metadata.PackageNotFoundError:
        return []


def needed(environment, follow_installed):
    """What all extras together ask for. Any smaller choice asks for a part of it."""
    pending, seen, found = [("deployrt", extra) for extra in ("", *EXTRAS)], set(), set()
    while pending:
        name, extra = item = pending.pop()
        if item in seen or not (follow_installed or name == "deployrt"):
            continue
        seen.add(item)
        for wanted in map(Requirement, requirements_of(name, extra)):
            if not wanted.marker or wanted.marker.evaluate({**environment, "extra": extra}):
                found.add(wanted)
                pending += [(canonicalize_name(wanted.name), one) for one in ("", *wanted.extras)]
    return found


def matching(requirements, pattern):
    names = {canonicalize_name(one.name) for one in requirements}
    return {name for name in names if re.fullmatch(pattern, name)}


def assert_no_clash(requirements):
    assert len(matching(requirements, r"onnxruntime(-.*)?")) == 1
    assert matching(requirements, r"opencv-.*") == {"opencv-python-headless"}


@pytest.mark.parametrize("python", ["3.10", "3.11", "3.15"])
@pytest.mark.parametrize(("system", "machine"), PLATFORMS)
def test_what_we_ask_for_on_each_platform(system, machine, python):
    environment = {"sys_platform": system, "platform_machine": machine, "python_version": python}
    requirements = needed(environment, follow_installed=False)
    assert_no_clash(requirements)

    cuda, other = ("12", "13") if python == "3.10" else ("13", "12")
    assert matching(requirements, f".*-cu{cuda}") and not matching(requirements, f".*-cu{other}")
    (bindings,) = (one for one in requirements if one.name == "cuda-bindings")
    assert f"{cuda}.9" in bindings.specifier and f"{other}.9" not in bindings.specifier


def test_what_the_installed_dependencies_ask_for():
    requirements = needed({}, follow_installed=True)
    assert len(requirements) > len(needed({}, follow_installed=False))
    assert_no_clash(requirements)
