"""A package's stub is all that both mypy and Python know of its names."""

import importlib
import subprocess
import sys
from pathlib import Path

import pytest

import deployrt

ROOT = Path(deployrt.__file__).parent
PACKAGES = sorted(
    ".".join(stub.parent.relative_to(ROOT.parent).parts) for stub in ROOT.rglob("__init__.pyi")
)


@pytest.mark.parametrize("name", PACKAGES)
def test_every_name_in_a_stub_can_be_used(name):
    package = importlib.import_module(name)
    assert package.__all__ and set(package.__all__) <= set(dir(package))
    for member in dir(package):
        assert getattr(package, member) is not None
    with pytest.raises(AttributeError, match=f"'{name}' has no attribute 'misspelt'"):
        package.misspelt  # noqa: B018


def test_importing_the_lazy_packages_loads_no_other_library():
    program = (
        f"import sys; before = set(sys.modules); import {', '.join(PACKAGES)}; "
        "print(*{name.partition('.')[0] for name in set(sys.modules) - before})"
    )
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert set(loaded) - sys.stdlib_module_names == {"deployrt"}
