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
CUDA_12_EXTRAS = [name for name in EXTRAS if name.endswith("cuda12")] + ["pascal", "volta"]
USUAL_EXTRAS = [name for name in EXTRAS if name not in CUDA_12_EXTRAS]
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


def needed(environment, follow_installed, extras=USUAL_EXTRAS):
    """What the extras together ask for. Any smaller choice asks for a part of it."""
    pending, seen, found = [("deployrt", extra) for extra in ("", *extras)], set(), set()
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


def asked_by(extras, python="3.12", machine="x86_64", kernel="6.8.0-45-generic"):
    environment = {
        "sys_platform": "linux",
        "platform_machine": machine,
        "platform_release": kernel,
        "python_version": python,
    }
    return needed(environment, False, extras)


def allows(requirements, name, version):
    named = [one for one in requirements if one.name == name]
    return bool(named) and all(version in one.specifier for one in named)


@pytest.mark.parametrize("python", ["3.10", "3.12", "3.14"])
def test_the_cuda_12_extras_bring_nothing_of_cuda_13(python):
    others = [name for name in USUAL_EXTRAS if not re.search("cuda|tensorrt|gpu|test", name)]
    requirements = asked_by(CUDA_12_EXTRAS + others, python)
    assert_no_clash(requirements)
    assert not matching(requirements, ".*-cu13|nvidia-cuda-nvrtc")
    for name, last, too_new in (
        ("cuda-bindings", "12.9", "13"),
        ("onnxruntime-gpu", "1.26", "1.27"),
    ):
        assert allows(requirements, name, last) and not allows(requirements, name, too_new)


def test_old_cards_get_the_last_releases_that_run_on_them():
    pascal, volta = asked_by(["pascal"]), asked_by(["volta"])
    for requirements in (pascal, volta):
        assert allows(requirements, "nvidia-cudnn-cu12", "9.10.2")
        assert not allows(requirements, "nvidia-cudnn-cu12", "9.11.0")
    assert not matching(pascal, "tensorrt.*")
    assert allows(volta, "tensorrt-cu12", "10.4.0") and not allows(volta, "tensorrt-cu12", "10.5.0")


@pytest.mark.parametrize(("python", "wheels"), [("3.10", set()), ("3.11", {"onnxruntime-gpu"})])
def test_on_arm_the_gpu_extra_never_brings_the_cpu_wheel(python, wheels):
    assert matching(asked_by(["onnxruntime-gpu"], python, "aarch64"), "onnxruntime.*") == wheels


@pytest.mark.parametrize(
    ("python", "kernel"), [("3.10", "5.15.148-tegra"), ("3.12", "6.8.12-tegra")]
)
def test_no_extra_overwrites_what_nvidia_put_on_a_jetson(python, kernel):
    requirements = asked_by(EXTRAS, python, "aarch64", kernel)
    assert matching(requirements, "cuda-bindings")
    assert not matching(requirements, r"onnxruntime.*|tensorrt(-cu\d+)?")
